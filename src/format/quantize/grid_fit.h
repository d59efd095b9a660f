#pragma once

#include <array>
#include <cstdint>

#include "format/weight_type.h"

// Finds the points of a grid format, and their scales, that come closest to a block of 256 weights.
namespace hearth {

struct GridShape {
  // How points become values: by a sign for each weight, of which an even number may have to be negative, or by a nudge
  // for each octet or group.
  enum class Flips : uint8_t { signs, even_signs, octet_nudge, group_nudge };

  WeightType type;
  int point;  // weights in a point
  int group;  // weights under one scale
  Flips flips;

  bool is_nudged() const { return flips >= Flips::octet_nudge; }
};

struct GridFit {
  float unit = 0;
  std::array<uint8_t, 16> scales{};  // a group's scale is unit * (2 * this + 1)
  std::array<uint16_t, 64> indices{};
  std::array<uint8_t, 32> flips{};  // of each octet
};

// `importance` may be null.
GridFit fit_grid(const GridShape& shape, const float* weights, const float* importance);

}  // namespace hearth
