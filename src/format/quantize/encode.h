#pragma once

#include <span>

#include "format/weight_type.h"

namespace hearth {

// The inverse of decode_weights, as nearly as the format allows. `weights` is a whole number of blocks. `importance`
// is empty, or says for each weight how much its squared error counts.
void encode_weights(WeightType type, std::span<const float> weights, uint8_t* out,
                    std::span<const float> importance = {});

}  // namespace hearth
