#include "model/split/parts.h"

#include <fmt/format.h>

#include <algorithm>

namespace hearth {
namespace {

Tensor named_part(Tensor tensor, char axis, const Ranges& ranges) {
  for (const auto& [first, count] : ranges) tensor.name += fmt::format("[{}{}+{}]", axis, first, count);
  tensor.mapped = nullptr;
  return tensor;
}

Tensor rows_of(const Tensor& tensor, const Ranges& rows) {
  if (rows.size() == 1) return slice_rows(tensor, rows[0].first, rows[0].count);
  Tensor part = named_part(tensor, 'r', rows);
  part.rows = count_of(rows);
  part.read_rows = [tensor, rows, kept = part.rows](int64_t first, int64_t count, uint8_t* out) {
    for (int64_t row = first; row < first + count; ++row, out += tensor.row_bytes()) {
      int64_t within = row % kept;
      auto range = rows.begin();
      for (; within >= range->count; ++range) within -= range->count;
      tensor.read_rows(row / kept * tensor.rows + range->first + within, 1, out);
    }
  };
  return part;
}

Tensor columns_of(const Tensor& tensor, const Ranges& columns) {
  static constexpr int64_t kRowsAtOnce = 64;
  Tensor part = named_part(tensor, 'c', columns);
  part.columns = count_of(columns);
  part.read_rows = [tensor, columns](int64_t first, int64_t count, uint8_t* out) {
    std::vector<uint8_t> whole(std::min(count, kRowsAtOnce) * tensor.row_bytes());
    for (int64_t row = 0; row < count; ++row) {
      if (row % kRowsAtOnce == 0) tensor.read_rows(first + row, std::min(count - row, kRowsAtOnce), whole.data());
      const uint8_t* from = &whole[row % kRowsAtOnce * tensor.row_bytes()];
      for (const Range& range : columns) {
        out = std::copy_n(from + stored_bytes(tensor.type, range.first), stored_bytes(tensor.type, range.count), out);
      }
    }
  };
  return part;
}

}  // namespace

int count_of(const Ranges& ranges) {
  int count = 0;
  for (const Range& range : ranges) count += range.count;
  return count;
}

Ranges scaled(Ranges ranges, int factor) {
  for (Range& range : ranges) range = {range.first * factor, range.count * factor};
  return ranges;
}

std::vector<float> part_of(const std::vector<float>& numbers, const Ranges& ranges, size_t period) {
  std::vector<float> part;
  for (size_t start = 0; start < numbers.size(); start += period) {
    for (const auto& [first, count] : ranges) std::copy_n(&numbers[start + first], count, std::back_inserter(part));
  }
  return part;
}

Affine rows_of(const Affine& affine, const Ranges& rows) {
  return affine.weight ? Affine{rows_of(affine.weight, rows), part_of(affine.bias, rows, affine.weight.rows)} : affine;
}

Affine columns_of(const Affine& affine, const Ranges& columns) {
  return {columns_of(affine.weight, columns), columns[0].first == 0 ? affine.bias : std::vector<float>()};
}

}  // namespace hearth
