#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "format/weight_type.h"

namespace hearth {

// The table that a grid layout's `octet` takes, aligned to 8 bytes and at most 16 KiB. Empty for other types.
std::span<const uint8_t> grid_of(WeightType type);

// The bytes that occur in that table, in rising order.
std::vector<uint8_t> grid_coordinates(WeightType type);

}  // namespace hearth
