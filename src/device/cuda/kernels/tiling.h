#pragma once

#include "format/layouts.h"

// How weights lie on the card. Repacking only moves bits, into the order in which tensor cores want them.
//
// A tile is 16 rows. It is a run of units of 256 columns; a unit is a head and four chunks of 64 columns, and a
// chunk is two groups of 32. A row that is no multiple of 256 ends in a unit with fewer chunks.
// A group is two steps of 16 columns, one mma each. Lane 4g + t of a warp gets columns 16 s + 4 t + 2 o + e of rows
// g + 8 h: in a chunk, eight "duos" numbered (group, h, o), each with a pair (e = 0, 1) for either step s.
//
// A chunk has a plane of low bits and perhaps one of high bits, each [lane][words]. The two codes of a pair lie 16
// bits apart, so one mask turns them into two f16. Grid formats keep their blocks as they are, 16 in the head.
namespace hearth::cuda {

constexpr int kTileRows = 16;
constexpr int kUnitColumns = 256;
constexpr int kChunkColumns = 64;

// F32, F16 and BF16 all become f16.
struct Dense {
  static constexpr WeightType kType = WeightType::F16;
  static constexpr int kWeights = 1;
  static constexpr bool kHasOffset = false;
  static constexpr bool kGrid = false;
  static constexpr bool kLookup = false;
  static constexpr int kBits = 16;
};

// Scales come in pairs for rows (g, g + 8). Those of a 256-wide format are in the head, as [chunk][g], and are followed
// by the block's f16 scale and offset for each g.
enum class Scales : uint8_t {
  none,
  halves,     // in the chunk: an f16 for each group, then as many offsets if the format has them
  exponents,  // in the chunk: the high byte of such an f16
  bytes,      // a signed byte for each group, or two nibbles with an offset
  six_bits,   // a byte for each group, with the top of its offset above it; then the offsets' low nibbles
};

template <class L, bool Grid = L::kGrid>
struct Tiling {
  static constexpr int kLowBits = L::kBits == 3 ? 2 : L::kBits == 5 || L::kBits == 6 ? 4 : L::kBits;
  static constexpr int kHighBits = L::kBits - kLowBits;

  static constexpr Scales scales() {
    if constexpr (L::kWeights == 256) {
      return L::kHasOffset && L::kGroup == 32 ? Scales::six_bits : Scales::bytes;
    } else {
      return L::kWeights == 1 ? Scales::none : L::kType == WeightType::MXFP4 ? Scales::exponents : Scales::halves;
    }
  }
  static constexpr Scales kScales = scales();

  static constexpr int group_columns() {
    if constexpr (L::kWeights > 1) return L::kGroup;
    return 32;
  }
  static constexpr int kGroup = group_columns();
  static constexpr bool kInHead = L::kWeights == 256;
  static constexpr int kFactors = L::kHasOffset ? 2 : 1;
  // For each chunk and g.
  static constexpr int kScaleWords = kScales == Scales::none     ? 0
                                     : kScales == Scales::halves ? 2 * kFactors
                                                                 : 32 / kGroup;
  static constexpr int kGroupScaleBytes = kInHead ? 128 * kScaleWords + (kScales == Scales::six_bits ? 64 : 0) : 0;

  static constexpr int kHeadBytes = kInHead ? kGroupScaleBytes + 32 * kFactors : 0;
  static constexpr int kChunkBytes = 128 * L::kBits + (kInHead ? 0 : 32 * kScaleWords);
};

template <class L>
struct Tiling<L, true> {
  static constexpr int kHeadBytes = kTileRows * L::kBytes;
  static constexpr int kChunkBytes = 0;
};

// The lowest bit of duo n of a word, in a plane of `bits` bits. Its second pair lies 4 bits higher.
HEARTH_PORTABLE constexpr int duo_bit(int bits, int n) { return n % (4 / bits) * bits + n / (4 / bits) * 8; }

// MXFP4's codes are floats already. Pair (o, s) keeps its three bits of magnitude and its sign at these bits, from
// where few shifts take them to bits 9 and 15 of an f16.
HEARTH_PORTABLE constexpr int fp4_magnitude_bit(int pair) { return 0x4C19 >> (4 * pair) & 15; }
HEARTH_PORTABLE constexpr int fp4_sign_bit(int pair) { return 0x087F >> (4 * pair) & 15; }

#ifdef __CUDACC__
#pragma nv_exec_check_disable
#endif
template <class F, class... Layouts>
HEARTH_PORTABLE void with_layout_among(WeightType type, F& f, layout::List<Layouts...> /*layouts*/) {
  if (!((type == Layouts::kType && (f(Layouts{}), true)) || ...)) f(Dense{});
}

// Calls f(layout::Q4_K{}), or its like, or f(Dense{}).
template <class F>
HEARTH_PORTABLE void with_layout(WeightType type, F&& f) {
  with_layout_among(type, f, layout::All{});
}

}  // namespace hearth::cuda
