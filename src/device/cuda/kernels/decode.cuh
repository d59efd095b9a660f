#pragma once

#include <type_traits>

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

// For rows (g, g + 8).
struct Factors {
  Halves scale, offset;
};

template <int N>
HEARTH_DEVICE Words<N> load_words(const uint8_t* address) {
  return *reinterpret_cast<const Words<N>*>(address);
}

HEARTH_DEVICE constexpr Halves twice(uint32_t half) { return half << 16 | half; }

// The f16 1024 and 64, whose bits 0 and 4 are worth one.
constexpr uint32_t kUnitAtBit0 = 0x6400;
constexpr uint32_t kUnitAtBit4 = 0x5400;

// Bytes 2 * pair and the next, each under the high byte of `bias`.
HEARTH_DEVICE Halves spread_bytes(uint32_t bytes, int pair, uint32_t bias) {
  return permute_bytes(bytes, bias, pair == 0 ? 0x5150 : 0x5352);
}

HEARTH_DEVICE Halves bytes_to_halves(uint32_t bytes, int pair, int zero) {
  return halves_sub(spread_bytes(bytes, pair, kUnitAtBit0), twice(kUnitAtBit0 + zero));
}

HEARTH_DEVICE uint32_t shift_down(uint32_t word, int bits) { return bits >= 0 ? word >> bits : word << -bits; }

template <class L, bool Grid = L::kGrid>
struct Decoder {
  using T = Tiling<L>;
  static constexpr bool kFloatCodes = L::kType == WeightType::MXFP4;
  static constexpr bool kByteCodes = L::kBits == 8 || (L::kLookup && !kFloatCodes);

  struct Head {
    Words<T::kFactors> block;
  };
  struct ChunkScales {
    Words<T::kScaleWords == 0 ? 1 : T::kScaleWords> words;
    uint32_t nibbles;
  };
  struct Chunk {
    uint32_t low[T::kLowBits];
    uint32_t high[T::kHighBits + 1];
    ChunkScales scales;
  };

  static HEARTH_DEVICE Head load_head(const uint8_t* unit) {
    if constexpr (!T::kInHead) return {};
    return {load_words<T::kFactors>(unit + T::kGroupScaleBytes + quad_index() * 4 * T::kFactors)};
  }

  static HEARTH_DEVICE ChunkScales load_scales(const uint8_t* unit, int chunk) {
    ChunkScales scales{};
    if constexpr (T::kScaleWords > 0) {
      const int start = T::kInHead ? chunk * 32 * T::kScaleWords : chunk * T::kChunkBytes + 128 * L::kBits;
      scales.words = load_words<T::kScaleWords>(unit + start + quad_index() * 4 * T::kScaleWords);
    }
    if constexpr (T::kScales == Scales::six_bits) {
      scales.nibbles = reinterpret_cast<const uint16_t*>(unit + 128)[8 * chunk + quad_index()];
    }
    return scales;
  }

  // A plane of `Bits` bits has as many words for each lane, in runs of at most four.
  template <int Bits>
  static HEARTH_DEVICE void load_plane(const uint8_t* plane, uint32_t* words) {
    constexpr int kRun = Bits < 4 ? Bits : 4;
#pragma unroll
    for (int run = 0; run < Bits / kRun; ++run) {
      const Words<kRun> loaded = load_words<kRun>(plane + (run * 32 + lane_index()) * kRun * 4);
#pragma unroll
      for (int i = 0; i < kRun; ++i) words[run * kRun + i] = loaded[i];
    }
  }

  static HEARTH_DEVICE Chunk load_chunk(const uint8_t* unit, int index) {
    const uint8_t* bytes = unit + T::kHeadBytes + index * T::kChunkBytes;
    Chunk chunk{};
    load_plane<T::kLowBits>(bytes, chunk.low);
    if constexpr (T::kHighBits > 0) load_plane<T::kHighBits>(bytes + 128 * T::kLowBits, chunk.high);
    chunk.scales = load_scales(unit, index);
    return chunk;
  }

  // `group` is 0 or 1, in its chunk.
  static HEARTH_DEVICE Factors factors(const Head& head, const ChunkScales& scales, int group, int step) {
    if constexpr (T::kScales == Scales::exponents) {
      return {permute_bytes(scales.words[0], 0, group == 0 ? 0x1404 : 0x3424), 0};
    } else if constexpr (T::kScales == Scales::halves) {
      return {scales.words[group], L::kHasOffset ? scales.words[T::kScaleWords - 2 + group] : 0};
    } else {
      const int pair = T::kGroup == 16 ? step : group;
      const uint32_t word = scales.words[T::kGroup == 16 ? group : 0];
      if constexpr (!L::kHasOffset) return {halves_mul(bytes_to_halves(word, pair, 128), head.block[0]), 0};
      constexpr bool kSixBits = T::kScales == Scales::six_bits;
      const uint32_t offsets =
          kSixBits ? mask_or(word >> 2, 0x30303030, (scales.nibbles | scales.nibbles << 12) & 0x0F0F0F0F)
                   : word >> 4 & 0x0F0F0F0F;
      return {halves_mul(bytes_to_halves(word & (kSixBits ? 0x3F3F3F3F : 0x0F0F0F0F), pair, 0), head.block[0]),
              halves_mul(bytes_to_halves(offsets, pair, 0), head.block[T::kFactors - 1])};
    }
  }

  // The bit of an f16 at which a step's codes start, and the code of zero.
  static HEARTH_DEVICE constexpr int code_bit(int step) { return kFloatCodes ? 9 : kByteCodes ? 0 : 4 * step; }
  static HEARTH_DEVICE constexpr int zero_code() { return kFloatCodes ? 0 : kByteCodes ? 128 : L::kZero; }

  // Four values of the lookup table, each plus 128.
  static HEARTH_DEVICE constexpr uint32_t table_word(int first) {
    uint32_t word = 0;
    for (int i = 0; i < 4; ++i) word |= static_cast<uint32_t>(L::value(first + i) + 128) << (8 * i);
    return word;
  }

  // One pair of a duo, in the low bits of two f16 whose other bits are those of `bias`.
  static HEARTH_DEVICE Halves code_pair(const Chunk& chunk, int duo, int step, uint32_t bias) {
    if constexpr (L::kBits == 8) {
      return spread_bytes(chunk.low[duo], step, bias);
    } else if constexpr (kFloatCodes) {
      const int pair = duo % 2 * 2 + step;
      const uint32_t word = chunk.low[duo / 2];
      return (shift_down(word, fp4_magnitude_bit(pair) - 9) & twice(0x0E00)) |
             (word << (15 - fp4_sign_bit(pair)) & twice(0x8000));
    } else if constexpr (L::kLookup) {
      constexpr uint32_t k0 = table_word(0), k4 = table_word(4), k8 = table_word(8), k12 = table_word(12);
      const uint32_t word = chunk.low[duo / 2];
      const uint32_t index = (word & 0x77777777) >> (duo % 2 * 16);
      const uint32_t side = mask_or(word >> 1, 0x44444444, 0x32103210) >> (duo % 2 * 16);
      return spread_bytes(permute_bytes(permute_bytes(k0, k4, index), permute_bytes(k8, k12, index), side), step, bias);
    } else {
      constexpr int kLowDuos = 8 / T::kLowBits;
      const Halves low = mask_or(chunk.low[duo / kLowDuos] >> duo_bit(T::kLowBits, duo % kLowDuos),
                                 twice((1 << T::kLowBits) - 1) << (4 * step), twice(bias));
      if constexpr (T::kHighBits == 0) {
        return low;
      } else {
        constexpr int kHighDuos = 8 / T::kHighBits;
        return mask_or(shift_down(chunk.high[duo / kHighDuos], duo_bit(T::kHighBits, duo % kHighDuos) - T::kLowBits),
                       twice((1 << T::kHighBits) - 1) << (T::kLowBits + 4 * step), low);
      }
    }
  }

  // A group's codes as they are, which makes them tiny f16: each is its code times 2^(code_bit - 24).
  static HEARTH_DEVICE Operands codes(const Chunk& chunk, int group) {
    Operands a;
#pragma unroll
    for (int i = 0; i < 8; ++i) a.step[i % 2][i / 2 % 2 * 2 + i / 4] = code_pair(chunk, 4 * group + i / 2, i % 2, 0);
    return a;
  }

  // A group's weights, rounded to f16.
  static HEARTH_DEVICE Operands weights(const Head& head, const Chunk& chunk, int group, const void* /*grid*/) {
    Operands a;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      if constexpr (T::kScales == Scales::none) {
        a.step[i / 4][i % 4] = chunk.low[8 * group + i];
      } else {
        const int half = i / 4, step = i % 2;
        const uint32_t bias = code_bit(step) == 4 ? kUnitAtBit4 : kUnitAtBit0;
        const Halves pair = code_pair(chunk, 4 * group + i / 2, step, bias);
        const Halves exact = kFloatCodes ? halves_mul(pair, twice(0x7800))  // 2^15
                                         : halves_sub(pair, twice(bias + (zero_code() << code_bit(step))));
        const Factors by = factors(head, chunk.scales, group, step);
        a.step[step][i / 2 % 2 * 2 + half] =
            L::kHasOffset ? halves_fma(exact, repeat_half(by.scale, half), repeat_half(by.offset, half))
                          : halves_mul(exact, repeat_half(by.scale, half));
      }
    }
    return a;
  }
};

template <class L>
struct Decoder<L, true> {
  static constexpr bool kSignBits = std::is_base_of_v<layout::SignedPoints<L>, L>;
  static constexpr float kOctetsToOnes = kSignBits ? 0x1p24F : 1;

  struct Head {
    const uint8_t* block;  // of row g
    float scale[2];
  };
  struct Chunk {
    int index;
  };

  static HEARTH_DEVICE const uint8_t* even(const uint8_t* address) {
    return static_cast<const uint8_t*>(__builtin_assume_aligned(address, 2));
  }

  static HEARTH_DEVICE Head load_head(const uint8_t* unit) {
    const uint8_t* block = even(unit + quad_index() * L::kBytes);
    return {block, {L::scale(block), L::scale(block + 8 * L::kBytes)}};
  }

  static HEARTH_DEVICE Chunk load_chunk(const uint8_t* /*unit*/, int index) { return {index}; }

  // Lane t gets octet t of the group, half in each step, times its group's scale. That is below 2048, so as the bits
  // of an f16 it stands for itself times 2^-24.
  static HEARTH_DEVICE Operands scaled_octets(const Head& head, int group, const void* grid) {
    Operands a;
    const int index = 4 * group + index_in_quad();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint8_t* block = even(head.block + half * 8 * L::kBytes);
      const uint32_t scale = L::group_scale(block, L::kGroup == 32 ? group : 2 * group + index_in_quad() / 2);
#pragma unroll
      for (int pair = 0; pair < 4; ++pair) {
        Halves& weights = a.step[pair / 2][pair % 2 * 2 + half];
        if constexpr (kSignBits) {
          const auto bytes = static_cast<uint32_t>(L::magnitudes(block, index, grid) >> (pair / 2 * 32));
          weights = mask_or(L::signs(block, index) * (0x40008000U >> (2 * pair)), twice(0x8000),
                            spread_bytes(bytes, pair % 2, 0) * scale);
        } else {
          const auto bytes = static_cast<uint32_t>(L::octet(block, index, grid) >> (pair / 2 * 32)) ^ 0x80808080;
          weights = halves_mul(bytes_to_halves(bytes, pair % 2, 128),
                               halves_sub(twice(kUnitAtBit0 + scale), twice(kUnitAtBit0)));
        }
      }
    }
    return a;
  }

  // Each lane looks up eight weights and swaps four with its neighbour.
  static HEARTH_DEVICE Operands weights(const Head& head, const Chunk& chunk, int group, const void* grid) {
    Operands a;
    const int first = 8 * chunk.index + 4 * group;
    const bool odd = index_in_quad() % 2 == 1;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const uint8_t* block = even(head.block + half * 8 * L::kBytes);
      const uint64_t octet = L::octet(block, first + (odd ? 2 : 0) + index_in_quad() / 2, grid) ^ 0x8080808080808080;
      const auto low = static_cast<uint32_t>(octet), high = static_cast<uint32_t>(octet >> 32);
      const uint32_t swapped = shuffle_xor(odd ? low : high, 1);
      const uint32_t bytes[2] = {odd ? swapped : low, odd ? high : swapped};
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const int step = i / 2;
        const int index = L::kGroup == 16 ? first / 2 + step : first / 4;
        const float scale = head.scale[half] * static_cast<float>(L::group_scale(block, index));
        a.step[step][i % 2 * 2 + half] =
            halves_mul(bytes_to_halves(bytes[step], i % 2, 128), pack_halves(scale, scale));
      }
    }
    return a;
  }
};

}  // namespace hearth::cuda
