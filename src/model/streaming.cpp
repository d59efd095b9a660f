#include "model/streaming.h"

#include <cmath>

#include "base/portable.h"
#include "device/step.h"

namespace hearth {
namespace {

enum class Kind : uint8_t { stays, sum, dense, experts };

Kind kind_of(const Op& op, const Program& program, const Streaming& streaming) {
  const Kind kind = std::holds_alternative<Combine>(op)                        ? Kind::sum
                    : std::holds_alternative<Linear>(op)                       ? Kind::dense
                    : std::holds_alternative<Experts>(op) && streaming.experts ? Kind::experts
                                                                               : Kind::stays;
  return kind != Kind::stays && program.values[outputs_of(op)[0].id].rows == Rows::all ? kind : Kind::stays;
}

void count_weights(const Op& op, StreamedRun& run) {
  for (const auto& [weight, used] : matrices_of(op)) {
    run.bytes += weight->bytes();
    run.work += static_cast<double>(weight->columns * weight->rows * used);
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

size_t bytes_of(const std::vector<StreamedRun>& runs) {
  size_t bytes = 0;
  for (const StreamedRun& run : runs) bytes += run.bytes;
  return bytes;
}

double seconds_saved(const std::vector<StreamedRun>& runs, int tokens) {
  double seconds = 0;
  for (const StreamedRun& run : runs) seconds += host_seconds(run) - copy_seconds(run) / tokens;
  return seconds;
}

}  // namespace hearth
