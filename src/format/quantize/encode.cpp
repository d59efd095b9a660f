#include "format/quantize/encode.h"

#include <algorithm>
#include <cmath>

#include "format/layouts.h"
#include "format/quantize/grid_fit.h"
#include "format/quantize/group_fit.h"

namespace hearth {
namespace {

using namespace layout;

// The terms of a layout's formula, for one block.
struct Terms {
  uint16_t scale = 0;   // f16, or the exponent of MXFP4
  uint16_t offset = 0;  // f16, as stored
  std::array<int, 16> group_scale{};
  std::array<int, 16> group_offset{};
  const uint8_t* codes = nullptr;
};

void put_f16(uint8_t* bytes, uint16_t half) { std::memcpy(bytes, &half, sizeof half); }

// Writes bits [Shift, Shift + Bits) of each code where field<Bits, Run> reads them.
template <int Bits, int Run, int Shift, int Count>
void put_fields(uint8_t* __restrict bytes, const uint8_t* __restrict codes) {
  for (int first = 0; first < Count; first += Run) {
    const Place place = place_of<Bits, Run>(first);
    for (int i = 0; i < Run; ++i)
      bytes[place.byte + i] |= ((codes[first + i] >> Shift) & ((1 << Bits) - 1)) << place.shift;
  }
}

void put_six_bit_groups(const Terms& terms, uint8_t* block) {
  put_f16(block, terms.scale);
  put_f16(block + 2, terms.offset);
  for (int g = 0; g < 4; ++g) {
    block[4 + g] = terms.group_scale[g] | (terms.group_scale[g + 4] >> 4) << 6;
    block[8 + g] = terms.group_offset[g] | (terms.group_offset[g + 4] >> 4) << 6;
    block[12 + g] = (terms.group_scale[g + 4] & 15) | (terms.group_offset[g + 4] & 15) << 4;
  }
}

// Each pack() fills a block of zeros.
template <class Layout>
  requires(Layout::kWeights == 32)
void pack(Layout /*layout*/, const Terms& terms, uint8_t* block) {
  put_f16(block, terms.scale);
  if constexpr (Layout::kHasOffset) put_f16(block + 2, terms.offset);
  if constexpr (Layout::kBits == 8) {
    for (int i = 0; i < 32; ++i) block[2 + i] = terms.codes[i] ^ 0x80;
  } else {
    put_fields<4, 16, 0, 32>(block + Layout::kBytes - 16, terms.codes);
    if constexpr (Layout::kBits == 5) put_fields<1, 1, 4, 32>(block + Layout::kBytes - 20, terms.codes);
  }
}

void pack(Q2_K /*layout*/, const Terms& terms, uint8_t* block) {
  for (int g = 0; g < 16; ++g) block[g] = terms.group_scale[g] | terms.group_offset[g] << 4;
  put_fields<2, 32, 0, 256>(block + 16, terms.codes);
  put_f16(block + 80, terms.scale);
  put_f16(block + 82, terms.offset);
}

void pack(Q3_K /*layout*/, const Terms& terms, uint8_t* block) {
  put_fields<1, 32, 2, 256>(block, terms.codes);
  put_fields<2, 32, 0, 256>(block + 32, terms.codes);
  std::array<uint8_t, 16> scales{};
  for (int g = 0; g < 16; ++g) scales[g] = terms.group_scale[g] + 32;
  put_fields<4, 8, 0, 16>(block + 96, scales.data());
  put_fields<2, 4, 4, 16>(block + 104, scales.data());
  put_f16(block + 108, terms.scale);
}

void pack(Q4_K /*layout*/, const Terms& terms, uint8_t* block) {
  put_six_bit_groups(terms, block);
  put_fields<4, 32, 0, 256>(block + 16, terms.codes);
}

void pack(Q5_K /*layout*/, const Terms& terms, uint8_t* block) {
  put_six_bit_groups(terms, block);
  put_fields<1, 32, 4, 256>(block + 16, terms.codes);
  put_fields<4, 32, 0, 256>(block + 48, terms.codes);
}

void pack(Q6_K /*layout*/, const Terms& terms, uint8_t* block) {
  put_fields<4, 64, 0, 256>(block, terms.codes);
  put_fields<2, 32, 4, 256>(block + 128, terms.codes);
  std::ranges::copy(terms.group_scale, block + 192);
  put_f16(block + 208, terms.scale);
}

void pack(MXFP4 /*layout*/, const Terms& terms, uint8_t* block) {
  block[0] = terms.scale;
  put_fields<4, 16, 0, 32>(block + 1, terms.codes);
}

void pack(IQ4_XS /*layout*/, const Terms& terms, uint8_t* block) {
  put_f16(block, terms.scale);
  std::array<uint8_t, 8> scales{};
  for (int g = 0; g < 8; ++g) scales[g] = terms.group_scale[g] + 32;
  put_fields<2, 1, 4, 8>(block + 2, scales.data());
  put_fields<4, 1, 0, 8>(block + 4, scales.data());
  put_fields<4, 16, 0, 256>(block + 8, terms.codes);
}

// Sets bits from the one with this number on, counted from the lowest of the first byte.
void put_bits(uint8_t* bytes, int first, int count, unsigned value) {
  for (unsigned rest = (value & ((1U << count) - 1)) << first % 8, at = first / 8; rest != 0; rest >>= 8) {
    bytes[at++] |= rest;
  }
}

// A word of four 7-bit signs under the scale of group g.
void put_signs_and_scale(const GridFit& fit, int g, uint8_t* word) {
  for (int j = 0; j < 4; ++j) put_bits(word, 7 * j, 7, fit.flips[4 * g + j]);
  put_bits(word, 28, 4, fit.scales[g]);
}

// The grid formats' pack() leave out the block's scale.
void pack(IQ2_XXS /*layout*/, const GridFit& fit, uint8_t* block) {
  for (int p = 0; p < 32; ++p) block[2 + 8 * (p / 4) + p % 4] = fit.indices[p];
  for (int g = 0; g < 8; ++g) put_signs_and_scale(fit, g, &block[6 + 8 * g]);
}

void pack(IQ2_XS /*layout*/, const GridFit& fit, uint8_t* block) {
  for (int p = 0; p < 32; ++p) put_bits(block + 2, 16 * p, 16, fit.indices[p] | fit.flips[p] << 9);
  put_fields<4, 1, 0, 16>(block + 66, fit.scales.data());
}

void pack(IQ2_S /*layout*/, const GridFit& fit, uint8_t* block) {
  std::copy_n(fit.indices.begin(), 32, block + 2);
  std::ranges::copy(fit.flips, block + 34);
  for (int p = 0; p < 32; ++p) put_bits(block + 66, 2 * p, 2, fit.indices[p] >> 8);
  put_fields<4, 1, 0, 16>(block + 74, fit.scales.data());
}

void pack(IQ3_XXS /*layout*/, const GridFit& fit, uint8_t* block) {
  std::ranges::copy(fit.indices, block + 2);
  for (int g = 0; g < 8; ++g) put_signs_and_scale(fit, g, &block[66 + 4 * g]);
}

void pack(IQ3_S /*layout*/, const GridFit& fit, uint8_t* block) {
  std::ranges::copy(fit.indices, block + 2);
  for (int p = 0; p < 64; ++p) put_bits(block + 66, p, 1, fit.indices[p] >> 8);
  std::ranges::copy(fit.flips, block + 74);
  put_fields<4, 1, 0, 8>(block + 106, fit.scales.data());
}

void pack(IQ1_S /*layout*/, const GridFit& fit, uint8_t* block) {
  std::copy_n(fit.indices.begin(), 32, block + 2);
  for (int p = 0; p < 32; ++p) {
    uint8_t* word = &block[34 + 2 * (p / 4)];
    put_bits(word, 3 * (p % 4), 3, fit.indices[p] >> 8);
    put_bits(word, 12, 4, fit.scales[p / 4] | fit.flips[p] << 3);
  }
}

void pack(IQ1_M /*layout*/, const GridFit& fit, uint8_t* block) {
  std::copy_n(fit.indices.begin(), 32, block);
  for (int p = 0; p < 32; ++p) put_bits(block + 32, 4 * p, 4, fit.indices[p] >> 8 | fit.flips[p] << 3);
  for (int g = 0; g < 16; ++g) put_bits(block + 48, 16 * (g / 4) + 3 * (g % 4), 3, fit.scales[g]);
}

// One float for each group, as an f16 unit times an integer in [lowest, highest].
struct Multiples {
  Multiples(const PerGroup& values, int lowest, int highest) : lowest(lowest), highest(highest) {
    const float extreme = std::ranges::max(values, {}, [](float value) { return std::abs(value); });
    half = float_to_f16(extreme / static_cast<float>(lowest < 0 ? lowest : highest));
    unit = f16_to_float(half);
    if (unit == 0) return;
    for (size_t g = 0; g < values.size(); ++g) nearest[g] = static_cast<int>(std::floor(values[g] / unit + 0.5F));
  }

  int near(int g, int step) const { return std::clamp(nearest[g] + step, lowest, highest); }

  int lowest;
  int highest;
  uint16_t half = 0;
  float unit = 0;
  std::array<int, 16> nearest{};
};

// Turns a free fit into one that a block of 256 can store. The nearest integers are often not the best, because the
// weights are rounded again under them.
Terms share_scales(const Groups& groups, int scale_bits, WeightFit& fit) {
  const int levels = 1 << scale_bits;
  const bool has_offset = groups.offsets != Offsets::none;
  const Multiples scales =
      has_offset ? Multiples(fit.scale, 0, levels - 1) : Multiples(fit.scale, -levels / 2, levels / 2 - 1);
  const Multiples offsets(fit.offset, 0, levels - 1);
  Terms terms{.scale = scales.half, .offset = float_to_f16(-offsets.unit)};
  PerGroup least;
  least.fill(INFINITY);
  std::array<float, kFitWeights> unused{};
  const int offset_reach = has_offset ? 1 : 0;
  for (int scale_step = -1; scale_step <= 1; ++scale_step) {
    for (int offset_step = -offset_reach; offset_step <= offset_reach; ++offset_step) {
      WeightFit trial;
      for (int g = 0; g < groups.count(); ++g) {
        trial.scale[g] = scales.unit * static_cast<float>(scales.near(g, scale_step));
        trial.offset[g] = offsets.unit * static_cast<float>(offsets.near(g, offset_step));
      }
      const PerGroup errors = round_groups(groups, trial, unused);
      for (int g = 0; g < groups.count(); ++g) {
        if (errors[g] >= least[g]) continue;
        least[g] = errors[g];
        terms.group_scale[g] = scales.near(g, scale_step);
        terms.group_offset[g] = offsets.near(g, offset_step);
        fit.scale[g] = trial.scale[g];
        fit.offset[g] = trial.offset[g];
      }
    }
  }
  return terms;
}

// The power of two under which the largest weight fits, or the one below if that is better on the whole.
std::array<int, 16> fit_exponents(const Groups& groups, WeightFit& fit) {
  PerGroup largest{};
  for (int i = 0; i < kFitWeights; ++i) {
    largest[i % groups.count()] = std::max(largest[i % groups.count()], std::abs(groups.x[i]));
  }
  std::array<int, 16> exponents{};
  WeightFit lower;
  for (int g = 0; g < groups.count(); ++g) {
    exponents[g] = static_cast<int>(std::ceil(std::log2(std::max(largest[g] / groups.levels.back(), 0x1p-90F))));
    fit.scale[g] = std::ldexp(1.0F, exponents[g]);
    lower.scale[g] = fit.scale[g] / 2;
  }
  std::array<float, kFitWeights> unused{};
  const PerGroup errors = round_groups(groups, fit, unused), lower_errors = round_groups(groups, lower, unused);
  for (int g = 0; g < groups.count(); ++g) {
    if (lower_errors[g] >= errors[g]) continue;
    --exponents[g];
    fit.scale[g] = lower.scale[g];
  }
  return exponents;
}

template <class Layout>
constexpr auto kLevels = [] {
  std::array<float, 16> levels{};
  for (int code = 0; code < 16; ++code) levels[code] = Layout::value(code);
  std::ranges::sort(levels);
  return levels;
}();

// By a value as an unsigned byte. Of two codes with one value, the lower.
template <class Layout>
constexpr auto kCodes = [] {
  std::array<uint8_t, 256> codes{};
  for (int code = (1 << Layout::kBits) - 1; code >= 0; --code) codes[static_cast<uint8_t>(Layout::value(code))] = code;
  return codes;
}();

template <class Layout>
  requires Layout::kGrid
void encode_batch(std::span<const float> weights, const float* importance, uint8_t* out) {
  using enum GridShape::Flips;
  constexpr int kBits = Layout::kFlipBits;
  constexpr auto kFlips = kBits == 256 ? signs : kBits == 224 ? even_signs : kBits == 32 ? octet_nudge : group_nudge;
  const GridFit fit = fit_grid({Layout::kType, Layout::kPoint, Layout::kGroup, kFlips}, weights.data(), importance);
  pack(Layout{}, fit, out);
  const uint16_t scale = float_to_f16(fit.unit * Layout::kDivisor);
  if (Layout::kType != WeightType::IQ1_M) return put_f16(out, scale);
  for (int nibble = 0; nibble < 4; ++nibble) put_bits(out + 48, 16 * nibble + 12, 4, scale >> 4 * nibble);
}

// At most 256 weights.
template <class Layout>
void encode_batch(std::span<const float> weights, const float* importance, uint8_t* out) {
  constexpr bool kByExponents = Layout::kType == WeightType::MXFP4;
  constexpr bool kShared = Layout::kWeights == kFitWeights;
  constexpr int kCount = kFitWeights / Layout::kGroup;
  const auto transposed = [](unsigned i) { return i % Layout::kGroup * kCount + i / Layout::kGroup; };
  // Kernels negate 8-bit weights, and -128 has no negative.
  Groups groups{.size = Layout::kGroup,
                .lowest = std::max(-Layout::kZero, -127),
                .highest = (1 << Layout::kBits) - 1 - Layout::kZero};
  if constexpr (Layout::kLookup) {
    groups.levels = kLevels<Layout>;
    groups.lowest = static_cast<int>(groups.levels.front());
  }
  if (Layout::kHasOffset) groups.offsets = kShared ? Offsets::not_positive : Offsets::any;
  for (unsigned i = 0; i < weights.size(); ++i) groups.x[transposed(i)] = weights[i];

  groups.importance.fill(1);
  for (unsigned i = 0; importance != nullptr && i < weights.size(); ++i)
    groups.importance[transposed(i)] = importance[i];

  WeightFit fit = kByExponents ? WeightFit() : fit_groups(groups);
  Terms terms;
  if constexpr (kByExponents) {
    terms.group_scale = fit_exponents(groups, fit);
  } else if constexpr (kShared) {
    terms = share_scales(groups, Layout::kBits == 2 ? 4 : Layout::kBits == 6 ? 8 : 6, fit);
  } else {
    for (int g = 0; g < kCount; ++g) {
      fit.scale[g] = f16_to_float(float_to_f16(fit.scale[g]));
      fit.offset[g] = f16_to_float(float_to_f16(fit.offset[g]));
    }
  }
  std::array<float, kFitWeights> integers{};
  round_groups(groups, fit, integers);
  std::array<uint8_t, kFitWeights> codes{};
  for (unsigned i = 0; i < kFitWeights; ++i) codes[i] = kCodes<Layout>[static_cast<int>(integers[transposed(i)]) & 255];

  for (size_t block = 0; block < weights.size() / Layout::kWeights; ++block) {
    if constexpr (!kShared) {
      terms.scale = kByExponents ? terms.group_scale[block] + 128 : float_to_f16(fit.scale[block]);
      terms.offset = float_to_f16(fit.offset[block]);
    }
    terms.codes = &codes[block * Layout::kWeights];
    pack(Layout{}, terms, out + block * Layout::kBytes);
  }
}

}  // namespace

void encode_weights(WeightType type, std::span<const float> weights, uint8_t* out, std::span<const float> importance) {
  if (type == WeightType::F32) {
    std::ranges::copy(std::as_bytes(weights), reinterpret_cast<std::byte*>(out));
  } else if (type == WeightType::F16) {
    for (size_t i = 0; i < weights.size(); ++i) put_f16(out + 2 * i, float_to_f16(weights[i]));
  } else if (type == WeightType::BF16) {
    for (size_t i = 0; i < weights.size(); ++i) put_f16(out + 2 * i, float_to_bf16(weights[i]));
  } else {
    layout::visit(type, [&]<class Layout>(Layout) {
      std::fill_n(out, stored_bytes(type, std::ssize(weights)), 0);
      for (size_t first = 0; first < weights.size(); first += kFitWeights) {
        encode_batch<Layout>(weights.subspan(first, std::min<size_t>(kFitWeights, weights.size() - first)),
                             importance.empty() ? nullptr : &importance[first],
                             out + first / Layout::kWeights * Layout::kBytes);
      }
    });
  }
}

}  // namespace hearth
