// From the blocks of a file to the bands of packing.h.

#include <bit>

#include "format/grids.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/repackers.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/packing.h"
#include "device/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

// Sixteen bytes for each row of a band, so arranged that transposing 128-bit lanes gives four quads.
struct alignas(64) Sixteens {
  uint8_t bytes[4][kLanes / 4][16];

  uint8_t* of(int row) { return bytes[row % 4][row / 4]; }

  HWY_INLINE void transpose(Words* quads) const {
    const hn::ScalableTag<int64_t> di64;
    const auto row = [&](int i) HEARTH_LAMBDA { return load_words(bytes[i][0]); };
    const auto zip = [&](Words a, Words b, Words* out) HEARTH_LAMBDA {
      out[0] = hn::BitCast(di32, hn::InterleaveLower(di64, hn::BitCast(di64, a), hn::BitCast(di64, b)));
      out[1] = hn::BitCast(di32, hn::InterleaveUpper(di64, hn::BitCast(di64, a), hn::BitCast(di64, b)));
    };
    zip(hn::InterleaveLower(di32, row(0), row(1)), hn::InterleaveLower(di32, row(2), row(3)), quads);
    zip(hn::InterleaveUpper(di32, row(0), row(1)), hn::InterleaveUpper(di32, row(2), row(3)), quads + 2);
  }
};

// One slab of a band, a byte for each number.
struct Staged {
  Sixteens codes[kSlab / 16];
  Sixteens groups[2];
  float floats[kSlab / 32][2][kLanes];  // each block's scale and offset
};

template <class Layout>
HWY_INLINE void stage_codes(const uint8_t* __restrict block, int first, const void* grid, uint8_t* __restrict out) {
  const hn::Full128<int8_t> d;
  auto* bytes = reinterpret_cast<int8_t*>(out);
  if constexpr (requires { Layout::signs(block, 0); }) {
    const int j = first / 8;
    const uint8_t signs[8] = {static_cast<uint8_t>(Layout::signs(block, j)),
                              static_cast<uint8_t>(Layout::signs(block, j + 1))};
    const auto magnitudes =
        hn::BitCast(d, hn::Dup128VecFromValues(hn::Full128<uint64_t>(), Layout::magnitudes(block, j, grid),
                                               Layout::magnitudes(block, j + 1, grid)));
    const auto negative = hn::VecFromMask(d, hn::LoadMaskBits(d, signs));
    hn::Store(hn::Sub(hn::Xor(magnitudes, negative), negative), d, bytes);
  } else if constexpr (Layout::kGrid) {
    for (int i = 0; i < 2; ++i) {
      const uint64_t octet = Layout::octet(block, first / 8 + i, grid);
      memcpy(out + 8 * i, &octet, 8);
    }
  } else if constexpr (Layout::kBits == 5 && Layout::kWeights == 32) {
    // The fifth bits are consecutive bits, just before the low nibbles.
    const auto fifth = hn::LoadMaskBits(d, block + Layout::kBytes - 20 + first / 8);
    for (int i = 0; i < 16; ++i) out[i] = Layout::code(block + i, first) & 15;
    hn::Store(hn::Or(hn::Load(d, bytes), hn::IfThenElseZero(fifth, hn::Set(d, 16))), d, bytes);
  } else {
    // Sixteen codes lie at the same bits of consecutive bytes. Said this way, the loop is vectorised.
    for (int i = 0; i < 16; ++i) out[i] = Layout::code(block + i, first);
  }
}

template <class Layout>
HWY_INLINE void stage_block(const uint8_t* __restrict block, int index, int row, const void* grid, Staged& staged) {
  constexpr Packing P = packing_of<Layout>();
  staged.floats[index][0][row] = Layout::scale(block);
  if constexpr (P.offsets) staged.floats[index][1][row] = Layout::offset(block);
  if constexpr (P.group_bits != 0) {
    const auto entry = [&](int i) HEARTH_LAMBDA -> uint8_t& { return staged.groups[i / 16].of(row)[i % 16]; };
    HEARTH_UNROLL
    for (int g = 0; g < Layout::kWeights / Layout::kGroup; ++g) {
      entry(g) = Layout::group_scale(block, g) + P.group_bias;
      if constexpr (P.offsets) entry(P.groups() + g) = Layout::group_offset(block, g);
    }
  }
  HEARTH_UNROLL
  for (int first = 0; first < P.block; first += 16) {
    stage_codes<Layout>(block, first, grid, staged.codes[(index * P.block + first) / 16].of(row));
  }
}

// From a grid format's values to their codes. The top four bits of value + bias tell the values apart.
template <Packing P>
HWY_INLINE Words codes_of(Words values) {
  constexpr int kShift = std::bit_width(2U * P.bias) - 4;
  static constexpr auto kCodes = [] {
    std::array<uint8_t, 16> codes{};
    for (int code = 0; code < 16; ++code) {
      if (P.table[code] != P.bias) codes[P.table[code] >> kShift] = code;
    }
    return codes;
  }();
  const auto tops = hn::ShiftRight<kShift>(hn::Add(hn::BitCast(du8, values), hn::Set(du8, P.bias)));
  return hn::BitCast(di32, hn::TableLookupBytes(hn::LoadDup128(du8, kCodes.data()), tops));
}

template <int Bits, int Quads>
HWY_INLINE void write_words(const Words* quads, uint8_t* out) {
  static constexpr auto kPieces = pieces_of(Bits, Quads);
  Words words[Quads * Bits / 8];
  HEARTH_UNROLL
  for (Words& word : words) word = hn::Zero(di32);
  HEARTH_UNROLL
  for (int quad = 0; quad < Quads; ++quad) {
    HEARTH_UNROLL
    for (int n = 0; n < kMostPieces; ++n) {
      const Piece piece = kPieces[quad][n];
      const Words bits = hn::And(quads[quad], hn::Set(di32, mask_of(piece)));
      words[piece.word] = hn::Or(words[piece.word], hn::ShiftLeftSame(bits, piece.shift - piece.at));
    }
  }
  HEARTH_UNROLL
  for (int w = 0; w < Quads * Bits / 8; ++w) hn::StoreU(hn::BitCast(du8, words[w]), du8, out + w * 4 * kLanes);
}

template <ScaleType Type>
HWY_INLINE void write_floats(Floats floats, uint8_t* out) {
  if constexpr (Type == ScaleType::f16) {
    const hn::Rebind<hwy::float16_t, decltype(df)> halves;
    hn::StoreU(hn::DemoteTo(halves, floats), halves, reinterpret_cast<hwy::float16_t*>(out));
  } else if constexpr (Type == ScaleType::f32) {
    hn::StoreU(floats, df, reinterpret_cast<float*>(out));
  } else {
    const hn::Rebind<uint8_t, decltype(df)> bytes;
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<23>(hn::BitCast(di32, floats))), bytes, out);
  }
}

template <Packing P, bool Grid>
HWY_INLINE void write_block(const Staged& staged, int index, uint8_t* block) {
  for (int i = 0; i < (P.offsets ? 2 : 1); ++i) {
    write_floats<P.scale_type>(hn::LoadU(df, staged.floats[index][i]), block + i * kLanes * P.scale_bytes());
  }
  Words quads[8];
  if constexpr (P.group_bits != 0) {
    for (int i = 0; i < 2; ++i) staged.groups[i].transpose(quads + 4 * i);
    write_words<P.group_bits, P.group_quads()>(quads, block + P.groups_at() * kLanes);
  }
  for (int column = 0; column < P.block; column += 32) {
    const Sixteens* codes = &staged.codes[(index * P.block + column) / 16];
    codes[0].transpose(quads);
    codes[1].transpose(quads + 4);
    if constexpr (Grid) {
      HEARTH_UNROLL
      for (Words& quad : quads) quad = codes_of<P>(quad);
    }
    write_words<P.bits, 8>(quads, block + (P.codes_at() + column * P.bits / 8) * kLanes);
  }
}

template <class Layout>
void repack(const uint8_t* rows, size_t row_bytes, int columns, uint8_t* band) {
  constexpr Packing P = packing_of<Layout>();
  const void* grid = grid_of(Layout::kType).data();
  Staged staged{};
  for (; columns > 0; columns -= kSlab) {
    const int blocks = std::min(columns, kSlab) / P.block;
    for (int row = 0; row < kLanes; ++row) {
      for (int index = 0; index < blocks; ++index) {
        stage_block<Layout>(rows + row * row_bytes + index * Layout::kBytes, index, row, grid, staged);
      }
    }
    for (int index = 0; index < blocks; ++index, rows += Layout::kBytes, band += P.bytes() * kLanes) {
      write_block<P, Layout::kGrid>(staged, index, band);
    }
  }
}

template <class... Layouts>
void add_each(Kernels& kernels, layout::List<Layouts...> /*layouts*/) {
  ((kernels.products[static_cast<size_t>(Layouts::kType)].repack = repack<Layouts>), ...);
}

}  // namespace

void add_repackers(Kernels& kernels) { add_each(kernels, layout::All{}); }

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
