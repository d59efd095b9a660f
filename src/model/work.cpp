#include "model/work.h"

#include <algorithm>
#include <numeric>

#include "device/cache_layout.h"
#include "device/step.h"

namespace hearth {

int Work::Reading::keys_at(int position) const {
  return cache.window > 0 ? std::min(position + 1, cache.window) : position + 1;
}

double Work::Reading::bytes_for_key() const {
  return static_cast<double>(cache.heads) * lay_out(cache).bytes() / kPageTokens;
}

Work::Work(const Program& program) {
  for (const Stage& stage : program.stages) {
    if (stage.drafts || stage.stream_bytes != 0) continue;
    for (const Op& op : stage.ops) {
      const bool for_all = program.values[leading_value(op).id].rows != Rows::outputs;
      for (const auto& [weight, used] : matrices_of(op)) {
        matrices.push_back({weight->type, static_cast<double>(weight->columns * weight->rows * used),
                            static_cast<double>(weight->row_bytes() * weight->rows * used),
                            static_cast<double>(weight->bytes()), for_all});
      }
      if (const auto* attention = std::get_if<Attention>(&op); attention != nullptr && attention->q) {
        readings.push_back({program.caches[attention->cache], attention->heads, for_all});
      } else if (const auto* delta = std::get_if<DeltaRule>(&op)) {
        state_cells += static_cast<double>(delta->out.width) * delta->head_size;
      } else if (const auto* gather = std::get_if<Gather>(&op)) {
        const std::vector<size_t> bytes = gather->bytes_by_rank(for_all ? 1 : 0);
        gathered_bytes += static_cast<double>(std::reduce(bytes.begin(), bytes.end()));
        ++gathers;
      }
      ++operations;
      mixers += has_state(op) || std::holds_alternative<Attention>(op) ? 1 : 0;
      expert_layers += std::holds_alternative<Experts>(op) ? 1 : 0;
    }
  }
}

double Work::generation_bytes(int depth, int count) const {
  double bytes = sizeof(float) * state_cells * count;
  for (const Matrix& matrix : matrices) bytes += matrix.bytes * count;
  for (const Reading& reading : readings) {
    double keys = 0;
    for (int position = depth; position < depth + count; ++position) keys += reading.keys_at(position);
    bytes += keys * reading.bytes_for_key();
  }
  return bytes;
}

double Work::prompt_operations(int count) const {
  double total = 0;
  for (const Matrix& matrix : matrices) total += 2 * matrix.weights * (matrix.for_all ? count : 1);
  return total;
}

}  // namespace hearth
