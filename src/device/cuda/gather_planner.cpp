#include "device/cuda/gather_planner.h"

namespace hearth::cuda {

static_assert(kMostDevices <= kMostSummands);

void plan(PassBuilder& builder, const Gather& op) {
  Outboxes& outboxes = builder.workspace.outboxes;
  const size_t own = builder.workspace.program.rank;
  const int turn = builder.meetings() % 2;
  outboxes.make_room(op.bytes_by_rank(builder.most_rows));

  // [part][row][width], for each rank.
  std::vector<size_t> floats_before(op.parts[0].widths.size());
  std::vector<std::vector<View>> shown;
  for (const Gather::Part& part : op.parts) {
    std::vector<View>& views = shown.emplace_back();
    for (size_t rank = 0; rank < part.widths.size(); ++rank) {
      views.push_back({outboxes.of(rank, turn) + floats_before[rank], part.widths[rank], Storage::f32});
      floats_before[rank] += static_cast<size_t>(builder.pass.rows) * part.widths[rank];
    }
    if (!part.in) continue;
    builder.copy(builder.view(part.in), views[own], part.in.width);
    views[own] = builder.view(part.in);  // nearer than the outbox
  }
  builder.meet(op.bytes_by_rank(builder.pass.rows));

  for (size_t i = 0; i < op.parts.size(); ++i) {
    const Gather::Part& part = op.parts[i];
    SumArgs sum{.out = builder.view(part.out), .width = part.out.width};
    for (size_t rank = 0; rank < part.widths.size(); ++rank) {
      const int width = part.widths[rank];
      if (width == 0) continue;
      if (part.sums) {
        sum.in[sum.count++] = shown[i][rank];
      } else {
        builder.copy(shown[i][rank], builder.view(part.out.columns(part.columns_before(rank), width)), width);
      }
    }
    if (part.sums) builder.emit("sum", 0, {ceil_div(sum.width, 256), builder.pass.rows, 1}, 0, sum);
  }
}

}  // namespace hearth::cuda
