#pragma once

#include "device/cuda/kernels/common.cuh"
#include "device/cuda/kernels/tiling.h"

// From the tiles of tiling.h to f16 operands of mma(). Every kernel that reads weights does it through a Decoder.
namespace hearth::cuda {

template <class L>
constexpr int kUnitBytes = Tiling<L>::kHeadBytes + 4 * Tiling<L>::kChunkBytes;

// The `a` of the two mma that cover a group.
struct Operands {
  Words<4> step[2];
};

HEARTH_DEVICE constexpr Halves twice(uint32_t half) { return half << 16 | half; }

// The f16 1024 and 64, whose bits 0 and 4 are worth one.
constexpr uint32_t kUnitAtBit0 = 0x6400;
constexpr uint32_t kUnitAtBit4 = 0x5400;

// Bytes 2 * pair and the next, less `zero`.
HEARTH_DEVICE Halves bytes_to_halves(uint32_t bytes, int pair, int zero) {
  return halves_sub(permute_bytes(bytes, 0x64646464, pair == 0 ? 0x4140 : 0x4342), twice(kUnitAtBit0 + zero));
}

HEARTH_DEVICE uint32_t shift_down(uint32_t word, int bits) { return bits >= 0 ? word >> bits : word << -bits; }

// A plane of `Bits` bits has as many words for each lane, in runs of at most four.
template <int Bits, bool Once>
HEARTH_DEVICE void load_plane(const uint8_t* plane, uint32_t* words) {
  constexpr int kRun = Bits < 4 ? Bits : 4;
#pragma unroll
  for (int run = 0; run < Bits / kRun; ++run) {
    const Words<kRun> loaded = load_weights<kRun, Once>(plane + (run * 32 + lane_index()) * kRun * 4);
#pragma unroll
    for (int i = 0; i < kRun; ++i) words[run * kRun + i] = loaded[i];
  }
}

template <class L, bool Once, bool Grid = L::kGrid>
struct Decoder {
  using T = Tiling<L>;

  struct Head {
    Words<4> scales, more;
  };
  struct Chunk {
    uint32_t low[T::kLowBits];
    uint32_t high[T::kHighBits + 1];
    Words<T::kChunkScaleWords == 0 ? 1 : T::kChunkScaleWords> scales;
  };
  // For rows (g, g + 8).
  struct Factors {
    Halves scale, offset;
  };

  static HEARTH_DEVICE Head load_head(const uint8_t* unit) {
    Head head{};
    if constexpr (T::kScales == Scales::six_bits) {
      head.scales = load_weights<4, Once>(unit + quad_index() * 16);
      head.more = load_weights<4, Once>(unit + 128 + quad_index() * 16);
    } else if constexpr (T::kScales == Scales::bytes) {
      head.scales = load_weights<4, Once>(unit + (L::kGroup == 16 ? lane_index() / 2 : quad_index()) * 16);
      const auto block = load_weights<T::kFactors, Once>(unit + T::kGroupScaleBytes + quad_index() * 4 * T::kFactors);
      head.more[0] = block[0];
      head.more[1] = block[T::kFactors - 1];
    }
    return head;
  }

  static HEARTH_DEVICE Chunk load_chunk(const uint8_t* unit, int index) {
    const uint8_t* bytes = unit + T::kHeadBytes + index * T::kChunkBytes;
    Chunk chunk{};
    load_plane<T::kLowBits, Once>(bytes, chunk.low);
    if constexpr (T::kHighBits > 0) load_plane<T::kHighBits, Once>(bytes + 128 * T::kLowBits, chunk.high);
    if constexpr (T::kChunkScaleWords > 0) {
      chunk.scales =
          load_weights<T::kChunkScaleWords, Once>(bytes + 128 * L::kBits + quad_index() * 4 * T::kChunkScaleWords);
    }
    return chunk;
  }

  // Words 1 to 3 hold two scales each in bits 0 to 11; their top nibbles make up the last two.
  static HEARTH_DEVICE Halves six_bit_factor(const Words<4>& words, int group) {
    const Halves biased = group < 6 ? mask_or(words[1 + group / 2] >> (group % 2 * 6), twice(63), twice(kUnitAtBit0))
                                    : mask_or(words[3] >> (2 * group - 4), twice(48),
                                              mask_or(words[group - 5] >> 12, twice(15), twice(kUnitAtBit0)));
    return halves_mul(halves_sub(biased, twice(kUnitAtBit0)), words[0]);
  }

  static HEARTH_DEVICE Factors factors(const Head& head, const Chunk& chunk, int group) {
    if constexpr (T::kScales == Scales::six_bits) {
      return {six_bit_factor(head.scales, group), six_bit_factor(head.more, group)};
    } else if constexpr (T::kScales == Scales::bytes && L::kHasOffset) {
      const uint32_t word = head.scales[group / 2];
      return {halves_mul(bytes_to_halves(word & 0x0F0F0F0F, group % 2, 0), head.more[0]),
              halves_mul(bytes_to_halves(word >> 4 & 0x0F0F0F0F, group % 2, 0), head.more[1])};
    } else if constexpr (T::kScales == Scales::bytes) {
      return {halves_mul(bytes_to_halves(head.scales[group / 2], group % 2, 128), head.more[0]), 0};
    } else if constexpr (T::kScales == Scales::exponents) {
      return {permute_bytes(chunk.scales[0], 0, group % 2 == 0 ? 0x1404 : 0x3424), 0};
    } else {
      return {chunk.scales[group % 2], L::kHasOffset ? chunk.scales[T::kChunkScaleWords - 2 + group % 2] : 0};
    }
  }

  // Four values of the lookup table, each plus 128.
  static HEARTH_DEVICE constexpr uint32_t table_word(int first) {
    uint32_t word = 0;
    for (int i = 0; i < 4; ++i) word |= static_cast<uint32_t>(L::value(first + i) + 128) << (8 * i);
    return word;
  }

  // The exact integers of one pair of a duo.
  static HEARTH_DEVICE Halves integers(const Chunk& chunk, int duo, int pair) {
    if constexpr (L::kBits == 8) {
      return bytes_to_halves(chunk.low[duo], pair, L::kZero);
    } else if constexpr (L::kLookup) {
      constexpr uint32_t k0 = table_word(0), k4 = table_word(4), k8 = table_word(8), k12 = table_word(12);
      const uint32_t word = chunk.low[duo / 2];
      const uint32_t index = (word & 0x77777777) >> (duo % 2 * 16);
      const uint32_t side = mask_or(word >> 1, 0x44444444, 0x32103210) >> (duo % 2 * 16);
      return bytes_to_halves(permute_bytes(permute_bytes(k0, k4, index), permute_bytes(k8, k12, index), side), pair,
                             128);
    } else {
      const uint32_t unit = pair == 0 ? kUnitAtBit0 : kUnitAtBit4;
      constexpr int kLowDuos = 8 / T::kLowBits;
      Halves biased = mask_or(chunk.low[duo / kLowDuos] >> duo_bit(T::kLowBits, duo % kLowDuos),
                              twice((1 << T::kLowBits) - 1) << (4 * pair), twice(unit));
      if constexpr (T::kHighBits > 0) {
        constexpr int kHighDuos = 8 / T::kHighBits;
        biased = mask_or(shift_down(chunk.high[duo / kHighDuos], duo_bit(T::kHighBits, duo % kHighDuos) - T::kLowBits),
                         twice((1 << T::kHighBits) - 1) << (T::kLowBits + 4 * pair), biased);
      }
      return halves_sub(biased, twice(unit + (L::kZero << (4 * pair))));
    }
  }

  // `group` counts through the unit.
  static HEARTH_DEVICE Operands decode(const Head& head, const Chunk& chunk, int group, const void* /*grid*/) {
    Operands a;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int half = i / 4, step = i / 2 % 2, pair = i % 2;
      Halves& weights = a.step[step][2 * pair + half];
      if constexpr (T::kScales == Scales::none) {
        weights = chunk.low[group % 2 * 8 + i];
      } else {
        const Factors by = factors(head, chunk, group);
        const Halves exact = integers(chunk, group % 2 * 4 + i / 2, pair);
        weights = L::kHasOffset ? halves_fma(exact, repeat_half(by.scale, half), repeat_half(by.offset, half))
                                : halves_mul(exact, repeat_half(by.scale, half));
      }
    }
    return a;
  }
};

template <class L, bool Once>
struct Decoder<L, Once, true> {
  struct Head {
    const uint8_t* block;  // of row g
    float scale[2];
  };
  struct Chunk {};

  static HEARTH_DEVICE Head load_head(const uint8_t* unit) {
    const auto* block = static_cast<const uint8_t*>(__builtin_assume_aligned(unit + quad_index() * L::kBytes, 2));
    return {block, {L::scale(block), L::scale(block + 8 * L::kBytes)}};
  }

  static HEARTH_DEVICE Chunk load_chunk(const uint8_t* /*unit*/, int /*index*/) { return {}; }

  static HEARTH_DEVICE Operands decode(const Head& head, const Chunk& /*chunk*/, int group, const void* grid) {
    Operands a;
    const int octet = 4 * group + index_in_quad();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto* block = static_cast<const uint8_t*>(__builtin_assume_aligned(head.block + half * 8 * L::kBytes, 2));
      const float scale = head.scale[half] * static_cast<float>(L::group_scale(block, octet * 8 / L::kGroup));
      const uint64_t biased = L::octet(block, octet, grid) ^ 0x8080808080808080;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Halves exact = bytes_to_halves(static_cast<uint32_t>(biased >> (i / 2 * 32)), i % 2, 128);
        a.step[i / 2][i % 2 * 2 + half] = halves_mul(exact, pack_halves(scale, scale));
      }
    }
    return a;
  }
};

}  // namespace hearth::cuda
