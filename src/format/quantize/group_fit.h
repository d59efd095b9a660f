#pragma once

#include <array>
#include <cstdint>
#include <span>

// Finds for groups of weights x the scale s and offset o with which integers q make s * q + o closest to x.
namespace hearth {

inline constexpr int kFitWeights = 256;
using PerGroup = std::array<float, 16>;

enum class Offsets : uint8_t { none, not_positive, any };

// 256 weights, transposed so that each vector lane works on a group of its own.
struct Groups {
  int size = 0;    // 16 or 32
  int lowest = 0;  // the range of q
  int highest = 0;
  Offsets offsets = Offsets::none;
  std::span<const float> levels;                // if not all integers in that range may be used: those that may, rising
  std::array<float, kFitWeights> x{};           // [size][count()]
  std::array<float, kFitWeights> importance{};  // likewise: the weight of each squared error

  int count() const { return kFitWeights / size; }
};

struct WeightFit {
  PerGroup scale{};
  PerGroup offset{};
};

// Also raises the importance of large weights.
WeightFit fit_groups(Groups& groups);

// Gives each group's error under `fit`, and the integers as floats, laid out like x.
PerGroup round_groups(const Groups& groups, const WeightFit& fit, std::array<float, kFitWeights>& integers);

}  // namespace hearth
