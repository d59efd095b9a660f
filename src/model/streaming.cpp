#include "model/streaming.h"

#include <cmath>

#include "base/portable.h"
#include "device/step.h"

namespace hearth {
namespace {

// Round figures for a desktop. Timing the machine instead would make the text depend on its load.
constexpr double kCopiedBytesPerSecond = 10e9;
constexpr double kHostWeightsPerSecond = 500e9;

enum class Kind : uint8_t { stays, sum, dense, experts };

Kind kind_of(const Op& op, const Program& program, const Streaming& streaming) {
  const Kind kind = std::holds_alternative<Combine>(op)                        ? Kind::sum
                    : std::holds_alternative<Linear>(op)                       ? Kind::dense
                    : std::holds_alternative<Experts>(op) && streaming.experts ? Kind::experts
                                                                               : Kind::stays;
  return kind != Kind::stays && program.values[outputs_of(op)[0].id].rows == Rows::all ? kind : Kind::stays;
}

void count_weights(const Op& op, StreamedRun& run) {
  const auto count = [&](const Affine& affine, int used) {
    if (!affine.weight) return;
    run.bytes += affine.weight.bytes();
    run.work += static_cast<double>(affine.weight.columns * affine.weight.rows * used);
  };
  if (const auto* linear = std::get_if<Linear>(&op)) {
    for (const Product& product : linear->products) {
      count(product.main, 1);
      count(product.up, 1);
    }
  } else if (const auto* experts = std::get_if<Experts>(&op)) {
    for (const Affine* affine : {&experts->gate, &experts->up, &experts->down}) count(*affine, experts->used);
  }
}

double copy_seconds(const StreamedRun& run) { return static_cast<double>(run.bytes) / kCopiedBytesPerSecond; }
double host_seconds(const StreamedRun& run) { return run.work / kHostWeightsPerSecond; }

}  // namespace

std::vector<StreamedRun> streamed_runs(const Model& model, const Placement& placement) {
  const std::vector<Op>& ops = model.program.stages[0].ops;
  const std::vector<Side> sides = sides_of(model, placement);
  std::vector<StreamedRun> runs;
  for (size_t next = 0; next < ops.size();) {
    StreamedRun run{.first_op = next};
    for (Kind products = Kind::sum; next < ops.size() && sides[next] == kHost; ++next) {
      const Kind kind = kind_of(ops[next], model.program, placement.streaming);
      if (products == Kind::sum) products = kind;
      if (kind == Kind::stays || (kind != Kind::sum && kind != products)) break;
      count_weights(ops[next], run);
    }
    run.end_op = next;
    if (next == run.first_op) ++next;
    if (run.bytes == 0) continue;
    run.least_tokens = round_up(static_cast<int>(std::ceil(copy_seconds(run) / host_seconds(run))), kPageTokens);
    if (run.least_tokens <= placement.streaming.tokens) runs.push_back(run);
  }
  return runs;
}

double seconds_saved(const std::vector<StreamedRun>& runs, int tokens) {
  double seconds = 0;
  for (const StreamedRun& run : runs) seconds += host_seconds(run) - copy_seconds(run) / tokens;
  return seconds;
}

}  // namespace hearth
