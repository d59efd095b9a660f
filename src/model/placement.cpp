#include "model/placement.h"

#include <algorithm>

#include "model/streaming.h"

namespace hearth {
namespace {

Side side_by_layer(const Op& op, int layer, const ModelFacts& facts, const Placement& placement) {
  if (std::holds_alternative<Embed>(op)) return placement.gpu_embeddings ? kGpu : kHost;
  if (std::holds_alternative<Experts>(op) && std::min(layer, facts.layers - 1) < placement.cpu_moe_layers)
    return kHost;  // a drafter's go with the last layer's
  return facts.layers - std::max(layer, 0) < placement.gpu_layers ? kGpu : kHost;
}

void add_once(std::vector<int>& ids, int id) {
  if (std::ranges::count(ids, id) == 0) ids.push_back(id);
}

class Splitter {
 public:
  Splitter(const Program& whole, size_t stream_bytes)
      : stream_bytes_(stream_bytes), writers_(whole.values.size()), exchanged_(whole.values.size()) {
    for (Program& program : split_.programs) program = {whole.values, whole.caches, {}, whole.drafts_stand_still};
  }

  // With `least_tokens`, the leg is on the host and gets a twin.
  void start_leg(Side side, int least_tokens) {
    if (least_tokens == 0) {
      split_.legs.push_back({side, add_stage(side)});
      return;
    }
    add_stage(kHost);
    split_.legs.push_back({kHost, add_stage(kHost), Leg::Twin{add_stage(kGpu), least_tokens}});
    add_stage(kHost);
    twin_of(split_.legs.back()).stream_bytes = stream_bytes_;
  }

  void mark_as_drafting() { stage_of(split_.legs.back()).drafts = split_.legs.back().drafts = true; }

  void add(const Op& op) {
    const Leg& leg = split_.legs.back();
    for (const Value input : inputs_of(op)) {
      if (writers_[input.id] != current()) connect(input.id, leg);
    }
    for (const Value output : outputs_of(op)) writers_[output.id] = current();
    stage_of(leg).ops.push_back(op);
    if (leg.twin) twin_of(leg).ops.push_back(op);
  }

  SplitProgram finish() {
    for (int id = 0; id < std::ssize(exchanged_); ++id) {
      if (!exchanged_[id]) continue;
      split_.legs[exchanged_[id]->first].first_exchanged.push_back(id);
      split_.legs[exchanged_[id]->second].last_exchanged.push_back(id);
    }
    return std::move(split_);
  }

 private:
  size_t current() const { return split_.legs.size() - 1; }
  Stage& stage_of(const Leg& leg, int offset = 0) { return split_.programs[leg.side].stages[leg.stage + offset]; }
  Stage& twin_of(const Leg& leg) { return split_.programs[kGpu].stages[leg.twin->stage]; }

  int add_stage(Side side) {
    std::vector<Stage>& stages = split_.programs[side].stages;
    stages.emplace_back();
    return static_cast<int>(stages.size()) - 1;
  }

  // Between two of the host's stages a value stays where it is, unless a twin runs in place of either.
  void connect(int id, const Leg& reader) {
    const Leg& writer = split_.legs[writers_[id]];
    const bool stays = writer.side == kHost && reader.side == kHost;
    if (stays && !writer.twin && !reader.twin) return;
    exchanged_[id] = {writers_[id], current()};
    if (writer.twin) add_once(twin_of(writer).exports, id);
    if (reader.twin) add_once(twin_of(reader).imports, id);
    if (stays) {
      if (writer.twin) add_once(stage_of(writer, 1).imports, id);
      if (reader.twin) add_once(stage_of(reader, -1).exports, id);
    } else {
      add_once(stage_of(writer).exports, id);
      add_once(stage_of(reader).imports, id);
    }
  }

  size_t stream_bytes_;
  SplitProgram split_;
  // By value, as legs.
  std::vector<size_t> writers_;
  std::vector<std::optional<std::pair<size_t, size_t>>> exchanged_;  // from and until
};

}  // namespace

std::vector<Side> sides_of(const Model& model, const Placement& placement) {
  const std::vector<Op>& ops = model.program.stages[0].ops;
  std::vector<Side> sides, cache_sides(model.program.caches.size());
  for (size_t i = 0; i < ops.size(); ++i) {
    Side& side = sides.emplace_back(side_by_layer(ops[i], model.op_layers[i], model.facts, placement));
    if (const auto* attention = std::get_if<Attention>(&ops[i])) {
      if (attention->k) cache_sides[attention->cache] = side;
      side = cache_sides[attention->cache];  // a layer that shares a cache attends where that cache is
    }
  }
  return sides;
}

SplitProgram split_program(const Model& model, const Placement& placement) {
  const std::vector<Op>& ops = model.program.stages[0].ops;
  const std::vector<Side> sides = sides_of(model, placement);
  std::vector<std::optional<int>> cuts(ops.size() + 1);  // before an operation: the least tokens of a twin, or 0
  for (const StreamedRun& run : streamed_runs(model, placement)) {
    cuts[run.first_op] = run.least_tokens;
    cuts[run.end_op] = 0;
  }
  if (model.first_draft_op) cuts[*model.first_draft_op] = 0;
  Splitter splitter(model.program, placement.streaming.buffer_bytes);
  for (size_t i = 0; i < ops.size(); ++i) {
    if (i == 0 || sides[i] != sides[i - 1] || cuts[i]) splitter.start_leg(sides[i], cuts[i].value_or(0));
    if (i >= model.first_draft_op.value_or(ops.size())) splitter.mark_as_drafting();
    splitter.add(ops[i]);
  }
  return splitter.finish();
}

}  // namespace hearth
