#pragma once

#include <span>

#include "format/weight_type.h"

namespace hearth {

// The floats, and Q4_0, Q4_1, Q5_0, Q5_1, Q8_0 and Q2_K to Q6_K.
bool can_encode(WeightType type);

// The inverse of decode_weights, as nearly as the format allows. `weights` is a whole number of blocks. `importance`
// is empty, or says for each weight how much its squared error counts.
void encode_weights(WeightType type, std::span<const float> weights, uint8_t* out,
                    std::span<const float> importance = {});

}  // namespace hearth
