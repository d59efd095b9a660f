#pragma once

#include "device/cpu/kernels/kernels.h"

namespace hearth::cpu {

// Attention runs over segments of keys at fixed positions, so its sums do not depend on how a prompt is cut.
constexpr int kSegmentPages = 4;
constexpr int kSegmentKeys = kSegmentPages * kPageTokens;

// Attention over some keys: [head_size] weighted sums of values, then the largest score and the sum of the weights.
constexpr int partial_floats(int head_size) { return head_size + 16; }

struct KeyRange {
  int first = 0;
  int end = 0;
};

struct Segment {
  // One head's page: keys as [64 / panel][head_size][panel], then values as [head_size / panel][64][panel].
  std::array<const uint16_t*, kSegmentPages> pages{};
  int head_size = 0;
  int queries = 0;
  const float* query = nullptr;       // [queries][head_size], scaled
  const KeyRange* visible = nullptr;  // [queries], from the segment's start; may be empty
  float* partials = nullptr;          // [queries]
};

struct AttentionKernels {
  // `turns` is [2 * pairs] cosines, then as many sines, which are negated for the first of each pair.
  void (*rotate)(const float* turns, int pairs, bool adjacent, float* x) = nullptr;
  void (*append)(const float* key, const float* value, int head_size, int slot, uint16_t* page) = nullptr;
  void (*attend)(const Segment&) = nullptr;
  void (*merge)(const float* partial, int head_size, float* total) = nullptr;
};

}  // namespace hearth::cpu
