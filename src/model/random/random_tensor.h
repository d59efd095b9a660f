#pragma once

#include "format/tensor.h"

namespace hearth {

// Random weights with a root mean square near 1 / sqrt(columns), so that a product keeps the size of its input.
// The same name and seed give the same weights. Rows are copied from a small pool, so any size is cheap.
Tensor random_tensor(std::string name, WeightType type, int64_t columns, int64_t rows, int64_t matrices = 1,
                     uint64_t seed = 1);

// A seed of its own for each name.
uint64_t seed_for(std::string_view name, uint64_t seed);

}  // namespace hearth
