#pragma once

#include "device/cache_layout.h"
#include "device/cpu/kernels/kernels.h"

// A part of a page is a block for each span of numbers. A block of the key part is [64 / panel][span][panel], so that
// lanes are positions; one of the other parts is [64][span], so that lanes are channels. Quantised blocks interleave
// the rows of that last index in pairs, for the product of 16-bit pairs. Codes of under 8 bits are packed: see
// kPackedRun.
namespace hearth::cpu {

// Attention runs over segments of keys at fixed positions, so its sums do not depend on how a prompt is cut.
constexpr int kSegmentPages = 4;
constexpr int kSegmentKeys = kSegmentPages * kPageTokens;
// From one query's numbers or scores to the next. As a constant it costs the inner loops no registers.
constexpr int kQueryStride = kLargestHead + 32;

// Eight runs of so many codes lie side by side: each run takes the next 2 or 4 bits of a run of bytes. With 3 or 5
// bits, one more run of bytes follows, with a top bit for each.
constexpr int kPackedRun = 64;

// Attention over some keys: [head_size] weighted sums of values, then the largest score and the sum of the weights.
constexpr int partial_floats(int head_size) { return head_size + 16; }

struct KeyRange {
  int first = 0;
  int end = 0;
};

// code_of() and level_of() for each cell.
struct CellTable {
  std::array<uint8_t, kCells> codes{};
  std::array<float, kCells> levels{};
};

// Queries that share a key head, in order of position. They are scaled, and mixed like the rows.
struct Queries {
  int count = 0;
  float* floats = nullptr;    // [count][kQueryStride]
  int16_t* shorts = nullptr;  // the same in whole steps, if they meet quantised keys
  float* steps = nullptr;     // [count]
};

struct Segment {
  const CacheLayout* layout = nullptr;
  // One head's pages, null where no query sees any key. The last belongs to the next segment and is only prefetched.
  std::array<const uint8_t*, kSegmentPages + 1> pages{};
  const float* first_centre = nullptr;  // if the segment starts at position 0
  Queries queries;
  const KeyRange* visible = nullptr;  // [queries], from the segment's start; may be empty
  float* partials = nullptr;          // [queries]
  float* scores = nullptr;            // room for [queries][kQueryStride]
  int8_t* unpacked = nullptr;         // room for [64][head_size]
};

struct AttentionKernels {
  // `turns` is [2 * pairs] cosines, then as many sines, which are negated for the first of each pair.
  void (*rotate)(const float* turns, int pairs, bool adjacent, float* x) = nullptr;
  // The Hadamard transform of a quantised part's numbers.
  void (*transform)(const CachePart&, float* x) = nullptr;
  void (*subtract_centre)(const CachePart&, const uint8_t* page, float* x) = nullptr;
  // Rounds a part's numbers into one slot of a page.
  void (*store)(const CachePart&, const CellTable&, const float* x, int slot, uint8_t* page) = nullptr;
  // Returns the size of a step. `count` is a multiple of 32.
  float (*to_shorts)(const float* x, int count, int16_t* out) = nullptr;
  void (*attend)(const Segment&) = nullptr;
  void (*merge)(const float* partial, int head_size, float* total) = nullptr;
};

}  // namespace hearth::cpu
