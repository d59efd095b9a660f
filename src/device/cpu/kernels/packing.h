#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "format/layouts.h"

// How a quantised format lies in a band, derived from its layout in the file. A quad is four consecutive weights of a
// row, a byte each once unpacked; a word is the 32 bits of a row's lane. Each block of a band holds, for all its rows:
// the scale, the offset, words of group scales and group offsets, and words of codes.
namespace hearth::cpu {

enum class ScaleType : uint8_t { f16, f32, exponent };

struct Packing {
  int block = 0;
  int group = 0;
  bool offsets = false;
  ScaleType scale_type = ScaleType::f16;
  int group_bits = 0;  // of a group scale or offset; 0: the block has none
  bool signed_groups = false;
  int group_bias = 0;
  int bits = 0;  // of a code
  bool lookup = false;
  std::array<uint8_t, 16> table{};  // value + bias for each code, if it is looked up; else that is the code itself
  int bias = 0;
  int reach = 0;  // the largest magnitude of a value

  constexpr int groups() const { return block / group; }
  constexpr int group_quads() const { return group_bits == 0 ? 0 : groups() * (offsets ? 2 : 1) / 4; }

  // In bytes for each row.
  constexpr int scale_bytes() const { return scale_type == ScaleType::f16 ? 2 : scale_type == ScaleType::f32 ? 4 : 1; }
  constexpr int groups_at() const { return scale_bytes() * (offsets ? 2 : 1); }
  constexpr int codes_at() const { return groups_at() + group_quads() * group_bits / 2; }
  constexpr int bytes() const { return codes_at() + block * bits / 8; }
};

// The magnitudes that occur in a grid format, ascending, then zeros.
constexpr std::array<int, 8> grid_magnitudes(WeightType type) {
  switch (type) {
    case WeightType::IQ1_S:
    case WeightType::IQ1_M:
      return {1, 7, 9};
    case WeightType::IQ3_XXS:
      return {4, 12, 20, 28, 36, 44, 52, 62};
    case WeightType::IQ3_S:
      return {1, 3, 5, 7, 9, 11, 13, 15};
    default:
      return {8, 25, 43};
  }
}

// A grid format becomes a code for each weight, and grows. Any other keeps its size, or gains two bytes (IQ4_XS).
template <class Layout>
constexpr Packing packing_of() {
  Packing packing{.block = Layout::kWeights, .group = Layout::kGroup, .offsets = Layout::kHasOffset};
  std::array<int, 16> values{};
  if constexpr (Layout::kGrid) {
    constexpr std::array<int, 8> kMagnitudes = grid_magnitudes(Layout::kType);
    for (int code = 0; code < 16; ++code) values[code] = kMagnitudes[code / 2] * (code % 2 == 0 ? 1 : -1);
    packing.bits = kMagnitudes[4] == 0 ? 3 : 4;
    packing.lookup = true;
    packing.scale_type = ScaleType::f32;
    packing.group_bits = 8;
  } else {
    for (int code = 0; code < 16; ++code) values[code] = Layout::value(code);
    packing.bits = Layout::kBits;
    packing.lookup = Layout::kLookup;
    packing.bias = Layout::kZero;
    packing.reach = std::max(Layout::kZero, (1 << Layout::kBits) - 1 - Layout::kZero);
    const int head_bytes = Layout::kBytes - Layout::kWeights * Layout::kBits / 8;
    if (head_bytes == 1) packing.scale_type = ScaleType::exponent;
    if (packing.groups() > 1) {
      const int entries = packing.groups() * (packing.offsets ? 2 : 1);
      const int stored_bits = (head_bytes - packing.groups_at()) * 8;
      packing.group_bits = stored_bits % 32 == 0 ? stored_bits / entries : 8;
      packing.signed_groups = !packing.offsets;
      if (packing.signed_groups && packing.group_bits < 8) packing.group_bias = 1 << (packing.group_bits - 1);
    }
  }
  if (packing.lookup) {
    packing.reach = std::max(-std::ranges::min(values), std::ranges::max(values));
    packing.bias = packing.reach < 64 ? packing.reach : 128;
    for (int code = 0; code < 16; ++code) packing.table[code] = values[code] + packing.bias;
  }
  return packing;
}

// `width` bits, from `shift` up in each byte of a word, that belong at bit `at` of a quad's bytes.
struct Piece {
  int word = 0;
  int shift = 0;
  int width = 0;
  int at = 0;
};

constexpr int kMostPieces = 3;  // unused ones have no width

constexpr int32_t mask_of(Piece piece) {
  return static_cast<int32_t>(0x01010101U * (((1U << piece.width) - 1) << piece.at));
}

// Where each of up to eight quads lies. As many as fit are kept whole, which takes one or two instructions to undo;
// the rest share the bits left over at the top of the words.
constexpr std::array<std::array<Piece, kMostPieces>, 8> pieces_of(int bits, int quads) {
  std::array<std::array<Piece, kMostPieces>, 8> pieces{};
  const int per_word = 8 / bits;
  const int whole = quads * bits / 8 * per_word;
  const int spare = 8 - per_word * bits;
  for (int quad = 0; quad < whole; ++quad) pieces[quad][0] = {quad / per_word, quad % per_word * bits, bits, 0};
  for (int quad = whole, used = 0; quad < quads; ++quad) {
    for (int at = 0, n = 0; at < bits; ++n) {
      const int width = std::min(bits - at, spare - used % spare);
      pieces[quad][n] = {used / spare, 8 - spare + used % spare, width, at};
      at += width;
      used += width;
    }
  }
  return pieces;
}

}  // namespace hearth::cpu
