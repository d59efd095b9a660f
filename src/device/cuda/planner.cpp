#include "device/cuda/planner.h"

#include "device/cuda/gather_planner.h"
#include "device/cuda/kernels/tiling.h"
#include "device/cuda/mixer_planner.h"
#include "device/cuda/product_planner.h"

namespace hearth::cuda {
namespace {

void plan(PassBuilder& builder, const Embed& op) {
  Workspace& workspace = builder.workspace;
  const EmbedArgs args{nullptr,  workspace.table(),   workspace.last_picks(), workspace.weights.matrix(op.table),
                       op.scale, builder.view(op.out)};
  builder.emit("embed", 0, {ceil_div(op.out.width, kUnitColumns), builder.pass.rows, 1}, 0, args);
}

void plan(PassBuilder& builder, const KeepOutputs& op) {
  builder.copy(builder.view_in_prompt(op.in), builder.view(op.out), op.out.width);
}

void plan(PassBuilder& builder, const Logits& op) {
  Workspace& workspace = builder.workspace;
  const int vocabulary = op.vocabulary(), blocks = ceil_div(vocabulary, kLogitBlock);
  const size_t rows = builder.most_rows;
  const PickArgs args{.table = workspace.table(),
                      .in = builder.view(op.in),
                      .scale = op.scale,
                      .cap = op.cap,
                      .vocabulary = vocabulary,
                      .logits = workspace.logits(),
                      .adjusted = builder.scratch<float>(rows * vocabulary),
                      .bests = builder.scratch<uint64_t>(rows * blocks * (kLogitBlock / kLogitRun)),
                      .candidates = builder.scratch<uint64_t>(rows * vocabulary),
                      .last_picks = workspace.last_picks(),
                      .picks = workspace.picks(),
                      .columns = workspace.weights.integers(op.columns)};
  builder.emit("logits", op.columns.empty() ? 0 : 1, {blocks, builder.pass.rows, 1}, 8 * kLogitBlock, args);
  builder.emit("pick", 0, {builder.pass.rows, 1, 1}, kPickSharedBytes, args);
}

class StagePlanner {
 public:
  StagePlanner(Workspace& workspace, const Pass& pass)
      : builder_(workspace, pass), products_(builder_), stage_(workspace.program.stages[pass.stage]) {}

  PassPlan run() {
    Workspace& workspace = builder_.workspace;
    const FetchArgs fetch{nullptr, workspace.host_table(builder_.pass.table), workspace.table()};
    builder_.emit("fetch", 0, {builder_.wide() ? 16 : 1, 1, 1}, 0, fetch);
    transfer(stage_.imports, true);
    std::vector<Value> kept;
    for (const Op& op : stage_.ops) {
      const auto* keep = std::get_if<KeepOutputs>(&op);
      if (keep != nullptr && builder_.wide() && !in_every_pass(keep->in)) kept.push_back(keep->in);
      if (!belongs(leading_value(op).id)) continue;
      if (keep != nullptr && belongs(keep->in.id)) {
        builder_.alias(keep->out, keep->in);
      } else {
        std::visit([&](const auto& each) { add(op, each); }, op);
      }
    }
    products_.flush();
    transfer(stage_.exports, false);
    for (const Value value : kept) builder_.view(value);  // for the tail
    return builder_.take_plan();
  }

 private:
  bool belongs(int value) const { return pass_has(builder_.workspace.program, builder_.pass, value); }
  bool in_every_pass(Value value) const { return builder_.workspace.program.values[value.id].rows == Rows::both; }

  template <class Each>
  void add(const Op& op, const Each& each) {
    if constexpr (requires { products_.add(each); }) {
      products_.add(each);
    } else {
      products_.flush();
      plan(builder_, each);
      builder_.end_moment(outputs_of(op));
    }
  }

  void transfer(const std::vector<int>& ids, bool inward) {
    for (const int id : ids) {
      if (!belongs(id)) continue;
      const Value value{id, 0, builder_.workspace.program.values[id].width};
      const View host{builder_.workspace.mailbox(builder_.pass.stage, id), value.width, Storage::f32};
      const View own = builder_.view(value);
      builder_.copy(inward ? host : own, inward ? own : host, value.width);
      builder_.end_moment({value});
    }
  }

  PassBuilder builder_;
  ProductPlanner products_;
  const Stage& stage_;
};

}  // namespace

PassPlan plan_pass(Workspace& workspace, const Pass& pass) { return StagePlanner(workspace, pass).run(); }

}  // namespace hearth::cuda
