#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "format/weight_type.h"

namespace hearth {

class File;

// A cheap handle on stored weights: `matrices` matrices of `rows` rows of `columns` values. It keeps its file open.
// Two handles with the same name hold the same weights, so a device keeps one copy of them.
struct Tensor {
  std::string name;
  WeightType type = WeightType::F32;
  int64_t columns = 0;
  int64_t rows = 1;
  int64_t matrices = 1;
  // Copies stored rows, counted through all matrices. Safe to call from several threads.
  std::function<void(int64_t first_row, int64_t count, uint8_t* out)> read_rows;
  // All rows in a read-only mapping, or null where they are computed or scattered.
  const uint8_t* mapped = nullptr;

  explicit operator bool() const { return columns != 0; }
  size_t row_bytes() const { return stored_bytes(type, columns); }
  size_t bytes() const { return row_bytes() * rows * matrices; }
};

// Gives `shape` the bytes of `file` from `offset` on.
Tensor tensor_in_file(Tensor shape, std::shared_ptr<const File> file, size_t offset);

// A tensor that owns its stored bytes.
Tensor tensor_in_memory(std::string name, WeightType type, int64_t columns, int64_t rows, int64_t matrices,
                        std::vector<uint8_t> bytes);

// An F32 tensor with as many rows as `values` fills.
Tensor tensor_of_floats(std::string name, int64_t columns, const std::vector<float>& values);

std::vector<float> read_floats(const Tensor& tensor);

// Rows [first, first + count) of each matrix, under a name of their own.
Tensor slice_rows(const Tensor& tensor, int64_t first, int64_t count);

}  // namespace hearth
