#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "base/half.h"
#include "base/portable.h"
#include "format/weight_type.h"

// Each quantised format, described once, for the scalar decoder, the CPU's repacker and GPU kernels. In a block,
//
//     weight i = scale * group_scale(g) * value_i + offset * group_offset(g),      g = i / kGroup,
//
// where value_i is an exact int8. It is value(code(block, i)), or in a grid format byte i % 8 of
// octet(block, i / 8, grid), with the table from grid_of(kType). Blocks may be unaligned.
namespace hearth::layout {

template <class T>
HEARTH_PORTABLE T load(const uint8_t* bytes) {
  T value = 0;
  memcpy(&value, bytes, sizeof value);
  return value;
}

HEARTH_PORTABLE float load_f16(const uint8_t* bytes) { return f16_to_float(load<uint16_t>(bytes)); }

// Where a small number lies in a run of bytes.
struct Place {
  int byte;
  int shift;
};

// Field i of `Bits` bits. A run of `Run` bytes holds `Run` fields in its lowest bits, the next `Run` above them, and
// so on; then the next run begins.
template <int Bits, int Run>
HEARTH_PORTABLE constexpr Place place_of(int i) {
  constexpr unsigned kPerByte = 8 / Bits;
  const auto n = static_cast<unsigned>(i);
  return {static_cast<int>(n / (Run * kPerByte) * Run + n % Run), static_cast<int>(n / Run % kPerByte * Bits)};
}

template <int Bits, int Run = 1>
HEARTH_PORTABLE int field(const uint8_t* bytes, int i) {
  const Place place = place_of<Bits, Run>(i);
  return (bytes[place.byte] >> place.shift) & ((1 << Bits) - 1);
}

// What most formats have: an f16 scale at the start, and no offset.
template <WeightType Type, int Weights, int Bytes, int Group, bool HasOffset = false>
struct Block {
  static constexpr WeightType kType = Type;
  static constexpr int kWeights = Weights;
  static constexpr int kBytes = Bytes;
  static constexpr int kGroup = Group;
  static constexpr bool kHasOffset = HasOffset;

  static HEARTH_PORTABLE float scale(const uint8_t* block) { return load_f16(block); }
  static HEARTH_PORTABLE float offset(const uint8_t* /*block*/) { return 0; }
  static HEARTH_PORTABLE int group_scale(const uint8_t* /*block*/, int /*g*/) { return 1; }
  static HEARTH_PORTABLE int group_offset(const uint8_t* /*block*/, int /*g*/) { return HasOffset ? 1 : 0; }
};

template <int Bits, int Zero>
struct EvenSteps {
  static constexpr bool kGrid = false;
  static constexpr bool kLookup = false;
  static constexpr int kBits = Bits;
  static constexpr int kZero = Zero;

  static HEARTH_PORTABLE constexpr int value(int code) { return code - Zero; }
};

// Sixteen int8 values, the first in the lowest byte of `Low`.
template <uint64_t Low, uint64_t High>
struct Lookup {
  static constexpr bool kGrid = false;
  static constexpr bool kLookup = true;
  static constexpr int kBits = 4;
  static constexpr int kZero = 0;

  static HEARTH_PORTABLE constexpr int value(int code) {
    return static_cast<int8_t>((code < 8 ? Low : High) >> (8 * (code & 7)));
  }
};

// -127 -104 -83 -65 -49 -35 -22 -10, 1 13 25 38 53 69 89 113
using NonLinearSteps = Lookup<0xF6EADDCFBFAD9881, 0x7159453526190D01>;

// scale:2 low:16
struct Q4_0 : Block<WeightType::Q4_0, 32, 18, 32>, EvenSteps<4, 8> {
  static constexpr const char* kName = "Q4_0";
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) { return field<4, 16>(block + 2, i); }
};

// scale:2 offset:2 low:16
struct Q4_1 : Block<WeightType::Q4_1, 32, 20, 32, true>, EvenSteps<4, 0> {
  static constexpr const char* kName = "Q4_1";
  static HEARTH_PORTABLE float offset(const uint8_t* block) { return load_f16(block + 2); }
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) { return field<4, 16>(block + 4, i); }
};

// scale:2 high:4 low:16
struct Q5_0 : Block<WeightType::Q5_0, 32, 22, 32>, EvenSteps<5, 16> {
  static constexpr const char* kName = "Q5_0";
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) {
    return field<4, 16>(block + 6, i) | field<1>(block + 2, i) << 4;
  }
};

// scale:2 offset:2 high:4 low:16
struct Q5_1 : Block<WeightType::Q5_1, 32, 24, 32, true>, EvenSteps<5, 0> {
  static constexpr const char* kName = "Q5_1";
  static HEARTH_PORTABLE float offset(const uint8_t* block) { return load_f16(block + 2); }
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) { return Q5_0::code(block + 2, i); }
};

// scale:2 values:32
struct Q8_0 : Block<WeightType::Q8_0, 32, 34, 32>, EvenSteps<8, 128> {
  static constexpr const char* kName = "Q8_0";
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) { return block[2 + i] ^ 0x80; }
};

// scale:2 codes:16
struct IQ4_NL : Block<WeightType::IQ4_NL, 32, 18, 32>, NonLinearSteps {
  static constexpr const char* kName = "IQ4_NL";
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) { return field<4, 16>(block + 2, i); }
};

// exponent:1 codes:16. The values are twice the 4-bit floats, 0 1 2 3 4 6 8 12 and their negatives.
struct MXFP4 : Block<WeightType::MXFP4, 32, 17, 32>, Lookup<0x0C08060403020100, 0xF4F8FAFCFDFEFF00> {
  static constexpr const char* kName = "MXFP4";
  // 2^(exponent - 128)
  static HEARTH_PORTABLE float scale(const uint8_t* block) {
    const uint32_t exponent = block[0];
    return float_from_bits(exponent < 2 ? 0x200000U << exponent : (exponent - 1) << 23);
  }
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) { return field<4, 16>(block + 1, i); }
};

// groups:16 codes:64 scale:2 -offset:2
struct Q2_K : Block<WeightType::Q2_K, 256, 84, 16, true>, EvenSteps<2, 0> {
  static constexpr const char* kName = "Q2_K";
  static HEARTH_PORTABLE float scale(const uint8_t* block) { return load_f16(block + 80); }
  static HEARTH_PORTABLE float offset(const uint8_t* block) { return -load_f16(block + 82); }
  static HEARTH_PORTABLE int group_scale(const uint8_t* block, int g) { return block[g] & 15; }
  static HEARTH_PORTABLE int group_offset(const uint8_t* block, int g) { return block[g] >> 4; }
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) { return field<2, 32>(block + 16, i); }
};

// high:32 low:64 groups' low:8 groups' high:4 scale:2
struct Q3_K : Block<WeightType::Q3_K, 256, 110, 16>, EvenSteps<3, 4> {
  static constexpr const char* kName = "Q3_K";
  static HEARTH_PORTABLE float scale(const uint8_t* block) { return load_f16(block + 108); }
  static HEARTH_PORTABLE int group_scale(const uint8_t* block, int g) {
    return (field<4, 8>(block + 96, g) | field<2, 4>(block + 104, g) << 4) - 32;
  }
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) {
    return field<2, 32>(block + 32, i) | field<1, 32>(block, i) << 2;
  }
};

// scale:2 -offset:2 groups:12. Of the twelve bytes, four hold the 6-bit scales of groups 0 to 3, and four their
// offsets. Groups 4 to 7 have their top two bits above those, and their low nibbles in the last four bytes.
template <WeightType Type, int Bytes>
struct SixBitGroups : Block<Type, 256, Bytes, 32, true> {
  static HEARTH_PORTABLE float offset(const uint8_t* block) { return -load_f16(block + 2); }
  static HEARTH_PORTABLE int group_scale(const uint8_t* block, int g) {
    return g < 4 ? block[4 + g] & 63 : (block[8 + g] & 15) | (block[g] >> 6) << 4;
  }
  static HEARTH_PORTABLE int group_offset(const uint8_t* block, int g) {
    return g < 4 ? block[8 + g] & 63 : block[8 + g] >> 4 | (block[4 + g] >> 6) << 4;
  }
};

// head:16 codes:128
struct Q4_K : SixBitGroups<WeightType::Q4_K, 144>, EvenSteps<4, 0> {
  static constexpr const char* kName = "Q4_K";
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) { return field<4, 32>(block + 16, i); }
};

// head:16 high:32 low:128
struct Q5_K : SixBitGroups<WeightType::Q5_K, 176>, EvenSteps<5, 0> {
  static constexpr const char* kName = "Q5_K";
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) {
    return field<4, 32>(block + 48, i) | field<1, 32>(block + 16, i) << 4;
  }
};

// low:128 high:64 groups:16 scale:2
struct Q6_K : Block<WeightType::Q6_K, 256, 210, 16>, EvenSteps<6, 32> {
  static constexpr const char* kName = "Q6_K";
  static HEARTH_PORTABLE float scale(const uint8_t* block) { return load_f16(block + 208); }
  static HEARTH_PORTABLE int group_scale(const uint8_t* block, int g) { return static_cast<int8_t>(block[192 + g]); }
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) {
    return field<4, 64>(block, i) | field<2, 32>(block + 128, i) << 4;
  }
};

// scale:2 groups' high:2 groups' low:4 codes:128
struct IQ4_XS : Block<WeightType::IQ4_XS, 256, 136, 32>, NonLinearSteps {
  static constexpr const char* kName = "IQ4_XS";
  static HEARTH_PORTABLE int group_scale(const uint8_t* block, int g) {
    return (field<4>(block + 4, g) | field<2>(block + 2, g) << 4) - 32;
  }
  static HEARTH_PORTABLE int code(const uint8_t* block, int i) { return field<4, 16>(block + 8, i); }
};

// A grid format stores, for each `Point` weights, an index into a table of points. For each octet, `flips` then says
// how its coordinates become values. The scale is the stored f16 over `Divisor`, and group scales are odd.
template <WeightType Type, int Bytes, int Group, int Divisor, int Point, int IndexBits, int FlipBits>
struct GridBlock : Block<Type, 256, Bytes, Group> {
  static constexpr bool kGrid = true;
  static constexpr int kDivisor = Divisor;
  static constexpr int kPoint = Point;
  static constexpr int kIndexBits = IndexBits;
  static constexpr int kFlipBits = FlipBits;  // that a block stores
  static HEARTH_PORTABLE float scale(const uint8_t* block) { return load_f16(block) * (1.0F / Divisor); }
};

template <class Layout>
HEARTH_PORTABLE uint64_t coordinates_of(const uint8_t* block, int j, const void* grid) {
  if constexpr (Layout::kPoint == 8) {
    return static_cast<const uint64_t*>(grid)[Layout::index(block, j)];
  } else {
    const auto* points = static_cast<const uint32_t*>(grid);
    return points[Layout::index(block, 2 * j)] | uint64_t{points[Layout::index(block, 2 * j + 1)]} << 32;
  }
}

inline constexpr auto kEvenSigns = [] {
  std::array<uint8_t, 128> signs{};
  for (unsigned bits = 0; bits < signs.size(); ++bits) signs[bits] = bits | (std::popcount(bits) & 1) << 7;
  return signs;
}();

// Seven sign bits and an eighth that makes their count even.
HEARTH_PORTABLE uint32_t even_signs(uint32_t bits) {
  bits &= 127;
#ifdef __CUDA_ARCH__
  return bits | (__popc(bits) & 1) << 7;
#else
  return kEvenSigns[bits];
#endif
}

// Negates byte k where bit k of `signs` is set. No byte is zero, so nothing carries.
HEARTH_PORTABLE uint32_t negate_4(uint32_t bytes, uint32_t signs) {
  const uint32_t ones = (signs * 0x00204081U) & 0x01010101U;
  return (bytes ^ (ones * 255)) + ones;
}

HEARTH_PORTABLE uint64_t negate_8(uint64_t bytes, uint32_t signs) {
  return negate_4(static_cast<uint32_t>(bytes), signs & 15) | uint64_t{negate_4(bytes >> 32, signs >> 4)} << 32;
}

// Octets that are stored as positive magnitudes and eight signs.
template <class Layout>
struct SignedPoints {
  static constexpr int flipped(int coordinate, int flip) { return flip != 0 ? -coordinate : coordinate; }
  static HEARTH_PORTABLE uint32_t flips(const uint8_t* block, int j) { return Layout::signs(block, j); }
  static HEARTH_PORTABLE uint64_t magnitudes(const uint8_t* block, int j, const void* grid) {
    return coordinates_of<Layout>(block, j, grid);
  }
  static HEARTH_PORTABLE uint64_t octet(const uint8_t* block, int j, const void* grid) {
    return negate_8(magnitudes(block, j, grid), flips(block, j));
  }
};

// The 1-bit grid holds 129 + 8t for t in {-1, 0, 1}. That gives 8t + 1, or 8t - 1 where it is nudged down.
template <class Layout>
struct NudgedPoints {
  static constexpr int flipped(int coordinate, int flip) { return coordinate - 128 - 2 * flip; }
  static HEARTH_PORTABLE uint64_t octet(const uint8_t* block, int j, const void* grid) {
    const uint64_t twos = Layout::flips(block, j) * 0x02020202U;
    return (coordinates_of<Layout>(block, j, grid) - (twos | twos << 32)) ^ 0x8080808080808080U;
  }
};

// scale:2, then for each group indices:4 and a word of four 7-bit signs under the group's scale
struct IQ2_XXS : GridBlock<WeightType::IQ2_XXS, 66, 32, 8, 8, 8, 224>, SignedPoints<IQ2_XXS> {
  static constexpr const char* kName = "IQ2_XXS";
  static HEARTH_PORTABLE int group_scale(const uint8_t* block, int g) { return 2 * (block[9 + 8 * g] >> 4) + 1; }
  static HEARTH_PORTABLE uint32_t index(const uint8_t* block, int p) { return block[2 + 8 * (p >> 2) + (p & 3)]; }
  static HEARTH_PORTABLE uint32_t signs(const uint8_t* block, int j) {
    return even_signs(load<uint32_t>(&block[6 + 8 * (j >> 2)]) >> (7 * (j & 3)));
  }
};

// scale:2 octets:64 groups:8. An octet is a 9-bit index under 7 signs.
struct IQ2_XS : GridBlock<WeightType::IQ2_XS, 74, 16, 8, 8, 9, 224>, SignedPoints<IQ2_XS> {
  static constexpr const char* kName = "IQ2_XS";
  static HEARTH_PORTABLE int group_scale(const uint8_t* block, int g) { return 2 * field<4>(block + 66, g) + 1; }
  static HEARTH_PORTABLE uint32_t index(const uint8_t* block, int p) { return load<uint16_t>(&block[2 + 2 * p]) & 511; }
  static HEARTH_PORTABLE uint32_t signs(const uint8_t* block, int j) { return even_signs(block[3 + 2 * j] >> 1); }
};

// scale:2 indices' low:32 signs:32 indices' high:8 groups:8
struct IQ2_S : GridBlock<WeightType::IQ2_S, 82, 16, 8, 8, 10, 256>, SignedPoints<IQ2_S> {
  static constexpr const char* kName = "IQ2_S";
  static HEARTH_PORTABLE int group_scale(const uint8_t* block, int g) { return 2 * field<4>(block + 74, g) + 1; }
  static HEARTH_PORTABLE uint32_t index(const uint8_t* block, int p) {
    return block[2 + p] | field<2>(block + 66, p) << 8;
  }
  static HEARTH_PORTABLE uint32_t signs(const uint8_t* block, int j) { return block[34 + j]; }
};

// scale:2 indices:64, then for each group a word of four 7-bit signs under the group's scale
struct IQ3_XXS : GridBlock<WeightType::IQ3_XXS, 98, 32, 4, 4, 8, 224>, SignedPoints<IQ3_XXS> {
  static constexpr const char* kName = "IQ3_XXS";
  static HEARTH_PORTABLE int group_scale(const uint8_t* block, int g) { return 2 * (block[69 + 4 * g] >> 4) + 1; }
  static HEARTH_PORTABLE uint32_t index(const uint8_t* block, int p) { return block[2 + p]; }
  static HEARTH_PORTABLE uint32_t signs(const uint8_t* block, int j) {
    return even_signs(load<uint32_t>(&block[66 + (j & ~3)]) >> (7 * (j & 3)));
  }
};

// scale:2 indices' low:64 indices' high:8 signs:32 groups:4
struct IQ3_S : GridBlock<WeightType::IQ3_S, 110, 32, 1, 4, 9, 256>, SignedPoints<IQ3_S> {
  static constexpr const char* kName = "IQ3_S";
  static HEARTH_PORTABLE int group_scale(const uint8_t* block, int g) { return 2 * field<4>(block + 106, g) + 1; }
  static HEARTH_PORTABLE uint32_t index(const uint8_t* block, int p) {
    return block[2 + p] | field<1>(block + 66, p) << 8;
  }
  static HEARTH_PORTABLE uint32_t signs(const uint8_t* block, int j) { return block[74 + j]; }
};

// scale:2 indices' low:32, then for each group 16 bits: four 3-bit tops of indices, a 3-bit scale and the nudge
struct IQ1_S : GridBlock<WeightType::IQ1_S, 50, 32, 8, 8, 11, 8>, NudgedPoints<IQ1_S> {
  static constexpr const char* kName = "IQ1_S";
  static HEARTH_PORTABLE int group_scale(const uint8_t* block, int g) { return 2 * ((block[35 + 2 * g] >> 4) & 7) + 1; }
  static HEARTH_PORTABLE uint32_t word(const uint8_t* block, int j) {
    return load<uint16_t>(&block[34 + 2 * (j >> 2)]);
  }
  static HEARTH_PORTABLE uint32_t index(const uint8_t* block, int p) {
    return block[2 + p] | ((word(block, p) >> (3 * (p & 3))) & 7) << 8;
  }
  static HEARTH_PORTABLE uint32_t flips(const uint8_t* block, int j) { return word(block, j) >> 15; }
};

// indices' low:32, a nibble per octet (an index's top under the nudge), then four 16-bit words, each with four 3-bit
// group scales under a nibble of the f16 scale
struct IQ1_M : GridBlock<WeightType::IQ1_M, 56, 16, 8, 8, 11, 32>, NudgedPoints<IQ1_M> {
  static constexpr const char* kName = "IQ1_M";
  static HEARTH_PORTABLE float scale(const uint8_t* block) {
    return f16_to_float(block[49] >> 4 | (block[51] & 0xF0) | (block[53] & 0xF0) << 4 | (block[55] & 0xF0) << 8) / 8;
  }
  static HEARTH_PORTABLE int group_scale(const uint8_t* block, int g) {
    return 2 * ((load<uint16_t>(&block[48 + 2 * (g >> 2)]) >> (3 * (g & 3))) & 7) + 1;
  }
  static HEARTH_PORTABLE uint32_t index(const uint8_t* block, int p) {
    return block[p] | (field<4>(block + 32, p) & 7) << 8;
  }
  static HEARTH_PORTABLE uint32_t flips(const uint8_t* block, int j) { return field<4>(block + 32, j) >> 3; }
};

template <class... Layouts>
struct List {};

using All = List<Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ2_XXS, IQ2_XS, IQ3_XXS, IQ1_S, IQ4_NL,
                 IQ3_S, IQ2_S, IQ4_XS, IQ1_M, MXFP4>;

[[noreturn]] void fail_not_quantised(WeightType type);

template <class F, class First, class... Rest>
decltype(auto) visit_among(WeightType type, F& f, List<First, Rest...> /*layouts*/) {
  if constexpr (sizeof...(Rest) == 0) {
    if (type != First::kType) fail_not_quantised(type);
    return f(First{});
  } else {
    if (type == First::kType) return f(First{});
    return visit_among(type, f, List<Rest...>{});
  }
}

// Calls f(Q4_K{}) or its like. Fails for F32, F16 and BF16. Host only.
template <class F>
decltype(auto) visit(WeightType type, F&& f) {
  return visit_among(type, f, All{});
}

}  // namespace hearth::layout
