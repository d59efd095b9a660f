// From the blocks of a file to the bands of packing.h. Grid formats are in grid_points.cpp.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/repackers.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/packing-inl.h"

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
HWY_INLINE void stage_codes(const uint8_t* __restrict block, int first, uint8_t* __restrict out) {
  const hn::Full128<int8_t> d;
  auto* bytes = reinterpret_cast<int8_t*>(out);
  if constexpr (Layout::kBits == 5 && Layout::kWeights == 32) {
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
HWY_INLINE void stage_block(const uint8_t* __restrict block, int index, int row, Staged& staged) {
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
    stage_codes<Layout>(block, first, staged.codes[(index * P.block + first) / 16].of(row));
  }
}

template <Packing P>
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
    write_words<P.bits, 8>(quads, block + (P.codes_at() + column * P.bits / 8) * kLanes);
  }
}

template <class Layout>
void repack(const uint8_t* rows, size_t row_bytes, int columns, uint8_t* band) {
  constexpr Packing P = packing_of<Layout>();
  Staged staged{};
  for (; columns > 0; columns -= kSlab) {
    const int blocks = std::min(columns, kSlab) / P.block;
    for (int row = 0; row < kLanes; ++row) {
      for (int index = 0; index < blocks; ++index) {
        stage_block<Layout>(rows + row * row_bytes + index * Layout::kBytes, index, row, staged);
      }
    }
    for (int index = 0; index < blocks; ++index, rows += Layout::kBytes, band += P.bytes() * kLanes) {
      write_block<P>(staged, index, band);
    }
  }
}

}  // namespace

void add_repackers(Kernels& kernels) {
  for_each_layout(kernels, []<class Layout>(Layout /*layout*/, ProductKernels& product) {
    if constexpr (!Layout::kGrid) product.repack = repack<Layout>;
  });
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
