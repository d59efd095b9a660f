#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "device/functions.h"
#include "format/weight_type.h"

// What the routines for matrix products take.
//
// A matrix is cut into bands of rows, in which each 32-bit lane of a vector belongs to one row. One broadcast of a
// token's activations then serves all rows, and nothing is summed across lanes. Two bands make a panel. They are kept
// far apart, because a core reads two streams faster than one (26 against 21 GB/s on Zen 3).
namespace hearth::cpu {

constexpr int kSlab = 256;      // columns in one record of a product's input
constexpr int kMostPanel = 32;  // rows, with 512-bit vectors
constexpr int kMostTileTokens = 8;
constexpr int kStripBytes = 22 * 1024;

// Takes a cache line from the core that last read it, so that a later store need not wait. Compilers emit this
// instruction only when asked to, though every x86-64 processor that has AVX2 accepts it.
inline void prefetch_to_write(const void* line) {
#ifdef __x86_64__
  asm("prefetchw (%0)" : : "r"(line));
#else
  __builtin_prefetch(line, 1);
#endif
}

// A record: one token's activations for one slab, then [8] scales, 32 bytes of sums, and the starts.
struct InputFormat {
  int value_bytes = 4;  // 4: floats, and nothing after them
  int block = 0;        // values that share a scale
  int group = 0;        // values that meet one accumulator
  bool pairs = false;   // which is two 16-bit sums: of the first two values of each four, and of the others
  bool sums = false;    // of each group, for the weights' offsets
  int bias = 0;         // of the weights' codes. An accumulator starts at -bias * (the group's sum), which cancels it.
  int reach = 0;        // if not 0, a block is scaled so that its sums with weights up to this size fit in 16 bits

  constexpr int terms() const { return pairs ? group / 2 : group; }  // in a sum
  constexpr int scales_at() const { return kSlab * value_bytes; }
  constexpr int sums_at() const { return scales_at() + 32; }
  constexpr int starts_at() const { return sums_at() + (sums ? 32 : 0); }
  constexpr int bytes() const { return starts_at() + (bias != 0 ? kSlab / group * 4 : 0); }
  bool operator==(const InputFormat&) const = default;
};

// For each code that is looked up, its value plus the bias.
using CodeTable = std::array<uint8_t, 16>;

// sums[token][row] += panel[row] . input[token], over some columns that begin at a slab.
struct Tile {
  const uint8_t* weights = nullptr;
  ptrdiff_t second_band = 0;  // its distance from the first
  const CodeTable* table = nullptr;
  uint8_t* strip = nullptr;        // the same weights decoded, a band in each half
  const uint8_t* input = nullptr;  // [slabs][tokens] records
  size_t slab_stride = 0;
  int columns = 0;
  float* sums = nullptr;
  const uint8_t* ahead = nullptr;  // weights to prefetch, from both bands
  int ahead_step = 0;              // bytes for each 32 columns
};

using TileKernels = std::array<void (*)(const Tile&), kMostTileTokens + 1>;  // by the count of tokens; some have none

struct ProductKernels {
  InputFormat input;
  CodeTable table{};
  int slab_bytes = 0;  // of a band
  // Stored rows to a band.
  void (*repack)(const uint8_t* rows, size_t row_bytes, int columns, uint8_t* band) = nullptr;
  // A grid format's `repack` keeps the indices of its points, and these are looked up to give the band that tiles take.
  int indexed_slab_bytes = 0;
  void (*look_up)(const uint8_t* indexed, int columns, uint8_t* band) = nullptr;
  TileKernels tiles{};
  // For more tokens than one tile takes, the first Kernels::tile_tokens of them also write the strip, which stays in
  // the L1 cache for the others. Floats need none.
  int strip_columns = 0;
  void (*unpacking_tile)(const Tile&) = nullptr;
  TileKernels strip_tiles{};
};

// Floats for some panels' rows and some tokens.
struct PanelSums {
  const float* first = nullptr;
  size_t token_stride = 0;
  size_t panel_stride = 0;
  const float* bias = nullptr;  // [rows], or null
};

// out[token] = activation(main[token], up[token])
struct Epilogue {
  PanelSums main, up;
  Activation activation = Activation::none;
  int rows = 0;
  int tokens = 0;
  float* out = nullptr;
  size_t out_stride = 0;
};

}  // namespace hearth::cpu
