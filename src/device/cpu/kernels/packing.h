#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "device/cpu/kernels/products.h"
#include "format/grids.h"
#include "format/layouts.h"

// How a quantised format lies in a band, derived from its layout in the file. A quad is four consecutive weights of a
// row, a byte each once unpacked; a word is the 32 bits of a row's lane. Each block of a band holds, for all its rows:
// the scale, the offset, words of group scales and group offsets, and words of codes.
namespace hearth::cpu {

enum class ScaleType : uint8_t { f16, f32, exponent };

// All that a kernel is compiled for. Formats that agree in it differ only in their Levels.
struct Packing {
  int block = 0;
  int group = 0;
  bool offsets = false;
  ScaleType scale_type = ScaleType::f16;
  int group_bits = 0;  // of a group scale or offset; 0: the block has none
  bool signed_groups = false;
  int group_bias = 0;
  int bits = 0;         // of a code
  bool lookup = false;  // in a CodeTable; otherwise a code is its value plus the bias
  bool biased = false;
  bool wide = false;  // the values need all eight bits, and the bias is 128

  constexpr int groups() const { return block / group; }
  constexpr int group_quads() const { return group_bits == 0 ? 0 : groups() * (offsets ? 2 : 1) / 4; }

  // In bytes for each row.
  constexpr int scale_bytes() const { return scale_type == ScaleType::f16 ? 2 : scale_type == ScaleType::f32 ? 4 : 1; }
  constexpr int groups_at() const { return scale_bytes() * (offsets ? 2 : 1); }
  constexpr int codes_at() const { return groups_at() + group_quads() * group_bits / 2; }
  constexpr int bytes() const { return codes_at() + block * bits / 8; }
};

// What a format's codes stand for.
struct Levels {
  CodeTable table{};
  int bias = 0;
  int reach = 0;  // the largest magnitude of a value
};

constexpr Levels looked_up(const std::array<int, 16>& values) {
  Levels levels{.reach = std::max(-std::ranges::min(values), std::ranges::max(values))};
  levels.bias = levels.reach < 64 ? levels.reach : 128;
  for (int code = 0; code < 16; ++code) levels.table[code] = values[code] + levels.bias;
  return levels;
}

// In a grid format, a code is twice a coordinate's rank, plus one where it is negated or nudged down.
template <class Layout>
constexpr Levels levels_of() {
  std::array<int, 16> values{};
  if constexpr (Layout::kGrid) {
    int code = 0;
    for (const uint8_t coordinate : grid_coordinates(Layout::kType)) {
      for (const int flip : {0, 1}) values[code++] = Layout::flipped(coordinate, flip);
    }
  } else if constexpr (Layout::kLookup) {
    for (int code = 0; code < 16; ++code) values[code] = Layout::value(code);
  } else {
    return {{}, Layout::kZero, std::max(Layout::kZero, (1 << Layout::kBits) - 1 - Layout::kZero)};
  }
  return looked_up(values);
}

// A grid format gets four bits for each weight, and grows. Any other keeps its size, or gains two bytes (IQ4_XS).
template <class Layout>
constexpr Packing packing_of() {
  Packing packing{.block = Layout::kWeights, .group = Layout::kGroup, .offsets = Layout::kHasOffset};
  if constexpr (Layout::kGrid) {
    packing.scale_type = ScaleType::f32;
    packing.group_bits = 8;
    packing.bits = 4;
    packing.lookup = packing.biased = true;
  } else {
    packing.bits = Layout::kBits;
    packing.lookup = Layout::kLookup;
    packing.biased = levels_of<Layout>().bias != 0;
    packing.wide = levels_of<Layout>().bias == 128;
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
