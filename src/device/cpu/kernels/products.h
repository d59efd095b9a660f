#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "device/program.h"

// What the routines for matrix products take.
//
// A matrix is cut into bands of rows, in which each 32-bit lane of a vector belongs to one row. One broadcast of a
// token's activations then serves all rows, and nothing is summed across lanes. Two bands make a panel. They are kept
// far apart, because a core reads two streams faster than one (26 against 21 GB/s on Zen 3).
namespace hearth::cpu {

constexpr int kSlab = 256;       // columns in one record of a product's input
constexpr int kMostPanel = 32;   // rows, with 512-bit vectors
constexpr int kTileHeights = 4;  // a tile has 1, 2, 4 or 8 tokens
constexpr int kStripBytes = 22 * 1024;

// A record: one token's activations for one slab, then [8] scales, 32 bytes of sums, and the starts.
struct InputFormat {
  int value_bytes = 4;  // 4: floats, and nothing after them
  int block = 0;        // values that share a scale
  int sum_group = 0;    // values in each sum that meets a weight offset; 0: no sums
  int run = 0;          // values in each start; 0: no starts
  int bias = 0;         // of the weights' codes. An accumulator starts at -bias * (the run's sum), which cancels it.

  constexpr int scales_at() const { return kSlab * value_bytes; }
  constexpr int sums_at() const { return scales_at() + 32; }
  constexpr int starts_at() const { return sums_at() + (sum_group != 0 ? 32 : 0); }
  constexpr int bytes() const { return starts_at() + (run != 0 ? kSlab / run * 4 : 0); }
  bool operator==(const InputFormat&) const = default;
};

// sums[token][row] += panel[row] . input[token], over some columns that begin at a slab.
struct Tile {
  const uint8_t* weights = nullptr;
  ptrdiff_t second_band = 0;       // its distance from the first
  const uint8_t* input = nullptr;  // [slabs][tokens] records
  size_t slab_stride = 0;
  int columns = 0;
  float* sums = nullptr;
  const uint8_t* ahead = nullptr;  // weights to prefetch, from both bands
  int ahead_step = 0;              // bytes for each 32 columns
};

struct ProductKernels {
  InputFormat input;
  int slab_bytes = 0;  // of a band
  // Stored rows to a band.
  void (*repack)(const uint8_t* rows, size_t row_bytes, int columns, uint8_t* band) = nullptr;
  std::array<void (*)(const Tile&), kTileHeights> tile{};  // [i]: 2^i tokens; null above Kernels::tile_tokens
  // For many tokens, quantised weights are unpacked once to a strip that stays in the L1 cache, a band in each half.
  int strip_columns = 0;
  void (*unpack)(const uint8_t* band, int columns, uint8_t* out) = nullptr;
  void (*strip_tile)(const Tile&) = nullptr;
};

// out[token] = activation(main[token] + main_bias, up[token] + up_bias), for the rows of one panel, or of
// several if there is one token.
struct Epilogue {
  const float* main = nullptr;  // [tokens][panel]
  const float* main_bias = nullptr;
  const float* up = nullptr;
  size_t up_stride = 0;
  const float* up_bias = nullptr;
  Activation activation = Activation::none;
  int rows = 0;
  int tokens = 0;
  float* out = nullptr;
  size_t out_stride = 0;
};

}  // namespace hearth::cpu
