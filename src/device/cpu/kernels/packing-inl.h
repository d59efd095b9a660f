// Compiled once for each instruction set; see hwy/foreach_target.h.
#if defined(HEARTH_DEVICE_CPU_PACKING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_DEVICE_CPU_PACKING_INL_H
#undef HEARTH_DEVICE_CPU_PACKING_INL_H
#else
#define HEARTH_DEVICE_CPU_PACKING_INL_H
#endif

#include "device/cpu/kernels/packing.h"
#include "device/cpu/kernels/simd-inl.h"

// Writing and reading the parts of a band.
HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {

constexpr int kWordBytes = 4 * kLanes;

HWY_INLINE void store_words(Words words, uint8_t* to) { hn::StoreU(hn::BitCast(du8, words), du8, to); }

template <int Bits, int Quads>
HWY_INLINE Words read_quad(const uint8_t* words, int quad) {
  static constexpr auto kPieces = pieces_of(Bits, Quads);
  // A quad in pieces loads its words again. Kept from the whole quads before it, they would be spilled.
  if (kPieces[quad][1].width != 0) asm volatile("" : "+r"(words));
  Words bytes = hn::Zero(di32);
  HEARTH_UNROLL
  for (int n = 0; n < kMostPieces; ++n) {
    const Piece piece = kPieces[quad][n];
    Words word = load_words(words + piece.word * kWordBytes);
    word = hn::BitCast(di32, hn::ShiftRightSame(hn::BitCast(du16, word), piece.shift - piece.at));
    bytes = hn::Or(bytes, hn::And(word, hn::Set(di32, mask_of(piece))));
  }
  return bytes;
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
  for (int w = 0; w < Quads * Bits / 8; ++w) store_words(words[w], out + w * kWordBytes);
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

template <ScaleType Type>
HWY_INLINE Floats read_floats(const uint8_t* from) {
  if constexpr (Type == ScaleType::exponent) {
    const auto exponents = hn::LoadU(hn::Rebind<uint8_t, decltype(df)>(), from);
    return hn::BitCast(df, hn::ShiftLeft<23>(hn::PromoteTo(di32, exponents)));
  } else {
    return load_floats(reinterpret_cast<const hwy::If<Type == ScaleType::f16, hwy::float16_t, float>*>(from));
  }
}

// Calls body(layout, its entry in the table) for each quantised format.
template <class Body>
void for_each_layout(Kernels& kernels, const Body& body) {
  [&]<class... Layouts>(layout::List<Layouts...> /*layouts*/) {
    (body(Layouts{}, kernels.products[static_cast<size_t>(Layouts::kType)]), ...);
  }(layout::All{});
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
