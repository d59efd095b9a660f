#pragma once

#include <functional>

#include "format/safetensors.h"

// Views of a checkpoint's tensors in the order that GGUF wants. Only those that say so read weights when they are made.
namespace hearth {

// For a place in the result, the place in the source.
using Order = std::function<int64_t(int64_t)>;

// `count` rows of each matrix.
Tensor pick_rows(const Tensor& tensor, int64_t count, const Order& order);
// `count` columns of each row, of a tensor of floats.
Tensor pick_columns(const Tensor& tensor, int64_t count, const Order& order);
// Reorders a matrix's rows, or the entries of a vector such as its bias.
Tensor reorder_outputs(const Tensor& tensor, const Order& order);

// Swaps rows and columns in each matrix of a mapped tensor of floats.
Tensor transposed(const Tensor& tensor);

// Matrices of one shape and type as one tensor.
Tensor stacked(std::vector<Tensor> matrices);

// Joins 4-bit floats, neighbours packed in a byte, and their exponents into MXFP4 blocks.
Tensor mxfp4_tensor(const SafeTensor& blocks, const SafeTensor& scales);

// Reads the tensor, and gives it as F32 with `change` applied to each number.
Tensor map_floats(const Tensor& tensor, const std::function<float(float)>& change);

}  // namespace hearth
