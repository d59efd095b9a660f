// Compiled once for each instruction set; see hwy/foreach_target.h.
#if defined(HEARTH_DEVICE_CPU_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_DEVICE_CPU_DOT_INL_H
#undef HEARTH_DEVICE_CPU_DOT_INL_H
#else
#define HEARTH_DEVICE_CPU_DOT_INL_H
#endif

#include "device/cpu/kernels/packing.h"
#include "device/cpu/kernels/simd-inl.h"

// The integer dot product: all that differs between instruction sets. Every form is exact.
HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {

enum class Dot : uint8_t {
  quads,   // four bytes into 32 bits: vpdpbusd, sdot
  pairs,   // two bytes into 16 bits: vpmaddubsw. The sums may wrap, as long as the true one fits.
  shorts,  // two 16-bit numbers into 32 bits: vpmaddwd, where pairs of 8-bit weights would saturate
};

constexpr Dot kNarrowDot = HWY_TARGET == HWY_AVX2 ? Dot::pairs : Dot::quads;
constexpr bool kSignedCodes = HWY_ARCH_ARM != 0;

// What is left of a format once it is unpacked. Formats that agree in it share a strip kernel.
struct Arithmetic {
  Dot dot;
  int block;
  int group;
  int run;  // weights that an accumulator takes before it is widened and scaled
  bool offsets;
  bool biased;
  int step = dot == Dot::shorts ? 2 : 4;  // weights of a row in one instruction
  int groups = block > group ? block / group : 0;

  constexpr InputFormat input(int bias = 0) const {
    return {dot == Dot::shorts ? 2 : 1, block, offsets ? group : 0, biased ? run : 0, biased ? bias : 0};
  }
};

constexpr Arithmetic arithmetic_of(const Packing& packing) {
  const bool wide = packing.bias == 128;
  const Dot dot = kNarrowDot == Dot::pairs && wide ? Dot::shorts : kNarrowDot;
  int run = packing.group;
  while (dot == Dot::pairs && run / 2 * packing.reach * 127 > INT16_MAX) run /= 2;
  return {dot, packing.block, packing.group, run, packing.offsets, packing.bias != 0 && !(kSignedCodes && wide)};
}

// Keeps the compiler from regrouping a chain of additions, which would spill its terms.
HWY_INLINE Words pinned(Words sum) {
#if HWY_ARCH_X86
  asm("" : "+v"(sum.raw));
#endif
  return sum;
}

HWY_INLINE Words add_shorts(Words a, Words b) {
  return hn::BitCast(di32, hn::Add(hn::BitCast(di16, a), hn::BitCast(di16, b)));
}

HWY_INLINE Words dot_shorts(Words a, Words b) {
  return hn::WidenMulPairwiseAdd(di32, hn::BitCast(di16, a), hn::BitCast(di16, b));
}

template <Dot Kind>
HWY_INLINE Words accumulate(Words sum, Words codes, Words x) {
  if constexpr (Kind == Dot::shorts && HWY_TARGET == HWY_AVX3_DL) {
    return hn::SatWidenMulPairwiseAccumulate(di32, hn::BitCast(di16, codes), hn::BitCast(di16, x), sum);  // vpdpwssds
  } else if constexpr (Kind == Dot::shorts) {
    return pinned(hn::Add(sum, dot_shorts(codes, x)));
  } else if constexpr (Kind == Dot::pairs) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(di16, hn::BitCast(du8, codes), hn::BitCast(di8, x));
    return pinned(add_shorts(sum, hn::BitCast(di32, pairs)));
  } else if constexpr (kSignedCodes) {
    return hn::SumOfMulQuadAccumulate(di32, hn::BitCast(di8, codes), hn::BitCast(di8, x), sum);
  } else {
    return pinned(hn::SumOfMulQuadAccumulate(di32, hn::BitCast(du8, codes), hn::BitCast(di8, x), sum));
  }
}

// The accumulator as one 32-bit number.
template <Dot Kind>
HWY_INLINE Words widen(Words sum) {
  return Kind == Dot::pairs ? dot_shorts(sum, hn::Set(di32, 0x10001)) : sum;
}

// The same times a group's scale, which for pairs is in both halves of its word.
template <Dot Kind>
HWY_INLINE Words widen_scaled(Words sum, Words scale) {
  return Kind == Dot::pairs ? dot_shorts(sum, scale) : hn::Mul(sum, scale);
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
