#include "model/checkpoint/rearrange.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "format/mxfp4.h"

namespace hearth {
namespace {

using Places = std::shared_ptr<const std::vector<int64_t>>;

Places list_places(const Tensor& tensor, int64_t count, const Order& order, int64_t limit) {
  std::vector<int64_t> places(count);
  for (int64_t i = 0; i < count; ++i) {
    places[i] = order(i);
    if (places[i] >= limit) {
      fail("tensor {} has shape [{}, {}], which does not suit the heads of config.json", tensor.name, tensor.columns,
           tensor.rows);
    }
  }
  return std::make_shared<const std::vector<int64_t>>(std::move(places));
}

size_t bytes_per_float(const Tensor& tensor) {
  const WeightInfo& info = weight_info(tensor.type);
  if (info.block_weights != 1) fail("tensor {} must hold floats, not {}", tensor.name, info.name);
  return info.block_bytes;
}

// A tensor of `shape` whose rows are made one at a time.
Tensor made_by_rows(Tensor shape, const std::function<void(int64_t row, uint8_t* out)>& make_row) {
  shape.mapped = nullptr;
  shape.read_rows = [make_row, row_bytes = shape.row_bytes()](int64_t first, int64_t count, uint8_t* out) {
    for (int64_t i = 0; i < count; ++i) make_row(first + i, out + i * row_bytes);
  };
  return shape;
}

}  // namespace

Tensor pick_rows(const Tensor& tensor, int64_t count, const Order& order) {
  const Places places = list_places(tensor, count, order, tensor.rows);
  return made_by_rows(
      {tensor.name, tensor.type, tensor.columns, count, tensor.matrices},
      [=](int64_t row, uint8_t* out) { tensor.read_rows(row / count * tensor.rows + (*places)[row % count], 1, out); });
}

Tensor pick_columns(const Tensor& tensor, int64_t count, const Order& order) {
  const Places places = list_places(tensor, count, order, tensor.columns);
  const size_t size = bytes_per_float(tensor);
  return made_by_rows({tensor.name, tensor.type, count, tensor.rows, tensor.matrices}, [=](int64_t row, uint8_t* out) {
    std::vector<uint8_t> source(tensor.row_bytes());
    tensor.read_rows(row, 1, source.data());
    for (const int64_t place : *places) out = std::copy_n(&source[place * size], size, out);
  });
}

Tensor reorder_outputs(const Tensor& tensor, const Order& order) {
  return tensor.rows == 1 ? pick_columns(tensor, tensor.columns, order) : pick_rows(tensor, tensor.rows, order);
}

Tensor transposed(const Tensor& tensor) {
  const size_t size = bytes_per_float(tensor);
  if (tensor.mapped == nullptr) fail("tensor {} must be stored whole", tensor.name);
  return made_by_rows(
      {tensor.name, tensor.type, tensor.rows, tensor.columns, tensor.matrices}, [=](int64_t row, uint8_t* out) {
        const int64_t first = row / tensor.columns * tensor.rows * tensor.columns + row % tensor.columns;
        for (int64_t i = 0; i < tensor.rows; ++i)
          out = std::copy_n(tensor.mapped + (first + i * tensor.columns) * size, size, out);
      });
}

Tensor stacked(std::vector<Tensor> matrices) {
  const Tensor first = matrices.front();
  for (const Tensor& matrix : matrices) {
    if (matrix.type != first.type || matrix.columns != first.columns || matrix.rows != first.rows ||
        matrix.matrices != 1) {
      fail("tensors {} and {} differ in shape or type", first.name, matrix.name);
    }
  }
  Tensor stack{first.name, first.type, first.columns, first.rows, std::ssize(matrices)};
  stack.read_rows = [parts = std::make_shared<const std::vector<Tensor>>(std::move(matrices)), rows = stack.rows,
                     row_bytes = stack.row_bytes()](int64_t row, int64_t count, uint8_t* out) {
    for (const int64_t end = row + count; row < end;) {
      const int64_t run = std::min(end - row, rows - row % rows);
      (*parts)[row / rows].read_rows(row % rows, run, out);
      row += run;
      out += run * row_bytes;
    }
  };
  return stack;
}

Tensor mxfp4_tensor(const SafeTensor& blocks, const SafeTensor& scales) {
  constexpr int kCodeBytes = 16;
  const std::vector<int64_t>& shape = scales.shape;  // [matrices][rows][blocks]
  if (blocks.dtype != "U8" || scales.dtype != "U8" || shape.size() != 3 || scales.bytes == 0 ||
      blocks.shape != std::vector<int64_t>{shape[0], shape[1], shape[2], kCodeBytes}) {
    fail("tensors {} and {} are not the codes and exponents of MXFP4 matrices", blocks.name, scales.name);
  }
  const size_t count = shape[2];
  const auto join = [=](int64_t row, uint8_t* out) {
    std::vector<uint8_t> stored(count * (kCodeBytes + 1));
    blocks.read(row * count * kCodeBytes, count * kCodeBytes, stored.data());
    scales.read(row * count, count, &stored[count * kCodeBytes]);
    for (size_t block = 0; block < count; ++block) {
      *out++ = stored[count * kCodeBytes + block];
      out = std::copy_n(&stored[block * kCodeBytes], kCodeBytes, out);
    }
  };
  return with_neighbours_unpacked(
      made_by_rows({blocks.name, WeightType::MXFP4, 32 * shape[2], shape[1], shape[0]}, join));
}

Tensor map_floats(const Tensor& tensor, const std::function<float(float)>& change) {
  std::vector<float> numbers = read_floats(tensor);
  std::ranges::transform(numbers, numbers.begin(), change);
  return tensor_of_floats(tensor.name, tensor.columns, numbers);
}

}  // namespace hearth
