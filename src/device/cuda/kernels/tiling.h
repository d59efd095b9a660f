#pragma once

#include "format/layouts.h"

// How weights lie on the card. Repacking only moves bits, into the order in which tensor cores want them.
//
// A tile is 16 rows. It is a run of units of 256 columns; a unit is a head and four chunks of 64 columns, and a
// chunk is two groups of 32. A row that is no multiple of 256 ends in a unit with fewer chunks.
// Lane 4g + t of a warp gets columns 8t to 8t + 7 of each group, for rows g and g + 8: in a chunk, eight "duos" of two
// column pairs, numbered 4 * group + 2 * (row / 8) + (column / 4) % 2.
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
  static constexpr int kBits = 16;
};

enum class Scales : uint8_t {
  none,
  halves,     // in the chunk: f16 for rows (g, g + 8) of each group, then as many offsets if the format has them
  exponents,  // in the chunk: the high byte of such an f16
  bytes,      // in the head: a signed byte for each group, or two nibbles with an offset; then the f16 of the block
  six_bits,   // in the head: for each g, the block's f16 and three words of group scales; the same for the offsets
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

  static constexpr int group_scale_bytes() {
    if constexpr (kScales == Scales::bytes) return kTileRows * kUnitColumns / L::kGroup;
    return 0;
  }
  static constexpr int kGroupScaleBytes = group_scale_bytes();
  static constexpr int kFactors = L::kHasOffset ? 2 : 1;
  static constexpr int kChunkScaleWords = kScales == Scales::halves      ? 2 * kFactors
                                          : kScales == Scales::exponents ? 1
                                                                         : 0;

  static constexpr int kHeadBytes = kScales == Scales::six_bits ? 256
                                    : kScales == Scales::bytes  ? kGroupScaleBytes + 32 * kFactors
                                                                : 0;
  static constexpr int kChunkBytes = 128 * L::kBits + 32 * kChunkScaleWords;
};

template <class L>
struct Tiling<L, true> {
  static constexpr int kHeadBytes = kTileRows * L::kBytes;
  static constexpr int kChunkBytes = 0;
};

// The lowest bit of duo n of a word, in a plane of `bits` bits. Its second pair lies 4 bits higher.
HEARTH_PORTABLE constexpr int duo_bit(int bits, int n) { return n % (4 / bits) * bits + n / (4 / bits) * 8; }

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
