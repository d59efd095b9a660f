#include "device/host_gather.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "device/collective.h"
#include "device/host_executable.h"

namespace hearth {

// Two outboxes, and between processes an inbox for each other rank.
size_t HostGather::bytes(const Program& program, const Capacity& capacity) {
  size_t most = 0;
  for (const Stage& stage : program.stages) {
    for (const Op& op : stage.ops) {
      const auto* gather = std::get_if<Gather>(&op);
      if (gather == nullptr) continue;
      const bool for_outputs = program.values[gather->parts[0].out.id].rows == Rows::outputs;
      const std::vector<size_t> bytes =
          gather->bytes_by_rank(for_outputs ? capacity.step_outputs : capacity.step_tokens);
      most = std::max(most, std::reduce(bytes.begin(), bytes.end(), bytes[program.rank]));
    }
  }
  return most;
}

void HostGather::run(const Gather& op, const HostExecutable& values) {
  const Program& program = values.program();
  const size_t rows = values.rows(op.parts[0].out).size();
  std::vector<float>& outbox = outboxes_[turn_++ % 2];
  outbox.clear();
  for (const Gather::Part& part : op.parts) {
    for (size_t row = 0; part.in && row < rows; ++row) {
      outbox.insert(outbox.end(), values.row(part.in, row), values.row(part.in, row) + part.in.width);
    }
  }
  const std::vector<const void*> shown = program.collective->exchange(outbox.data(), op.bytes_by_rank(rows));

  for (size_t rank = 0; rank < shown.size(); ++rank) {
    const auto* from = static_cast<const float*>(shown[rank]);
    for (const Gather::Part& part : op.parts) {
      const int width = part.widths[rank];
      const int before = part.columns_before(rank);
      for (size_t row = 0; row < rows; ++row, from += width) {
        float* out = values.row(part.out, row);
        if (part.sums && before > 0) {
          std::transform(out, out + width, from, out, std::plus());
        } else {
          std::copy_n(from, width, out + before);
        }
      }
    }
  }
}

}  // namespace hearth
