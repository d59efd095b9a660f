#pragma once

#include <span>

#include "format/weight_type.h"

namespace hearth {

// The floats, and Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q4_K, Q5_K and Q6_K.
bool can_encode(WeightType type);

// The inverse of decode_weights, as nearly as the format allows. `weights` is a whole number of blocks.
void encode_weights(WeightType type, std::span<const float> weights, uint8_t* out);

}  // namespace hearth
