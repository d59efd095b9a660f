#include "cli/workload.h"

#include <algorithm>

#include "device/cache_layout.h"

namespace hearth {

Workload::Workload(const Program& program) {
  for (const Op& op : program.stages.front().ops) {
    if (const auto* linear = std::get_if<Linear>(&op)) {
      for (const Product& product : linear->products) {
        for (const Affine* affine : {&product.main, &product.up})
          add_product(*affine, 1, program.values[product.out.id].rows);
      }
    } else if (const auto* experts = std::get_if<Experts>(&op)) {
      for (const Affine* affine : {&experts->gate, &experts->up, &experts->down}) {
        add_product(*affine, experts->used, program.values[experts->out.id].rows);
      }
    } else if (const auto* attention = std::get_if<Attention>(&op)) {
      caches_read_.push_back(program.caches[attention->cache]);
    } else if (const auto* delta = std::get_if<DeltaRule>(&op)) {
      fixed_bytes_ += static_cast<double>(sizeof(float)) * delta->value_heads * delta->head_size * delta->head_size;
    }
  }
}

double Workload::generation_bytes(int depth, int count) const {
  double bytes = fixed_bytes_ * count;
  for (const KvCache& cache : caches_read_) {
    const double position_bytes = static_cast<double>(cache.heads) * lay_out(cache).bytes() / kPageTokens;
    for (int held = depth + 1; held <= depth + count; ++held) {
      bytes += position_bytes * (cache.window > 0 ? std::min(held, cache.window) : held);
    }
  }
  return bytes;
}

void Workload::add_product(const Affine& affine, int matrices, Rows rows) {
  if (!affine.weight) return;
  const auto rows_read = static_cast<double>(affine.weight.rows * matrices);
  fixed_bytes_ += rows_read * static_cast<double>(affine.weight.row_bytes());
  (rows == Rows::all ? operations_for_all_ : operations_for_outputs_) +=
      2 * rows_read * static_cast<double>(affine.weight.columns);
}

}  // namespace hearth
