#include "format/tensor.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/file.h"

namespace hearth {

Tensor tensor_in_file(Tensor shape, std::shared_ptr<const File> file, size_t offset) {
  shape.mapped = file->data() + offset;
  shape.read_rows = [file = std::move(file), offset, row_bytes = shape.row_bytes()](int64_t first_row, int64_t count,
                                                                                    uint8_t* out) {
    file->read(offset + first_row * row_bytes, count * row_bytes, out);
  };
  return shape;
}

Tensor tensor_in_memory(std::string name, WeightType type, int64_t columns, int64_t rows, int64_t matrices,
                        std::vector<uint8_t> bytes) {
  Tensor tensor{.name = std::move(name), .type = type, .columns = columns, .rows = rows, .matrices = matrices};
  if (bytes.size() != tensor.bytes())
    fail("tensor {} needs {} bytes, not {}", tensor.name, tensor.bytes(), bytes.size());
  auto owned = std::make_shared<const std::vector<uint8_t>>(std::move(bytes));
  tensor.mapped = owned->data();
  tensor.read_rows = [owned, row_bytes = tensor.row_bytes()](int64_t first_row, int64_t count, uint8_t* out) {
    std::copy_n(owned->data() + first_row * row_bytes, count * row_bytes, out);
  };
  return tensor;
}

Tensor tensor_of_floats(std::string name, int64_t columns, const std::vector<float>& values) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
  return tensor_in_memory(std::move(name), WeightType::F32, columns, std::ssize(values) / columns, 1,
                          {bytes, bytes + values.size() * sizeof(float)});
}

std::vector<float> read_floats(const Tensor& tensor) {
  if (!tensor) return {};
  std::vector<uint8_t> stored(tensor.bytes());
  tensor.read_rows(0, tensor.rows * tensor.matrices, stored.data());
  std::vector<float> values(tensor.columns * tensor.rows * tensor.matrices);
  decode_weights(tensor.type, stored.data(), std::ssize(values), values.data());
  return values;
}

Tensor slice_rows(const Tensor& tensor, int64_t first, int64_t count) {
  if (first < 0 || count <= 0 || count > tensor.rows - first) {
    fail("tensor {} has {} rows, so it has no rows {} to {}", tensor.name, tensor.rows, first, first + count - 1);
  }
  const size_t row_bytes = tensor.row_bytes();
  Tensor slice = tensor;
  slice.name = fmt::format("{}[{}:{}]", tensor.name, first, first + count);
  slice.rows = count;
  const bool contiguous = tensor.matrices == 1 || count == tensor.rows;
  slice.mapped = tensor.mapped != nullptr && contiguous ? tensor.mapped + first * row_bytes : nullptr;
  slice.read_rows = [tensor, first, count, row_bytes](int64_t row, int64_t wanted, uint8_t* out) {
    for (const int64_t end = row + wanted; row < end;) {
      const int64_t run = std::min(end - row, count - row % count);
      tensor.read_rows(row / count * tensor.rows + first + row % count, run, out);
      row += run;
      out += run * row_bytes;
    }
  };
  return slice;
}

}  // namespace hearth
