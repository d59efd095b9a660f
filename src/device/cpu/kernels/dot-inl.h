// Compiled once for each instruction set; see hwy/foreach_target.h.
#if defined(HEARTH_DEVICE_CPU_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_DEVICE_CPU_DOT_INL_H
#undef HEARTH_DEVICE_CPU_DOT_INL_H
#else
#define HEARTH_DEVICE_CPU_DOT_INL_H
#endif

#include "device/cpu/kernels/packing-inl.h"

// The integer dot product: all that differs between instruction sets. Every form is exact.
HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {

enum class Dot : uint8_t {
  quads,      // four bytes into 32 bits: vpdpbusd, or its emulation
  extension,  // the same in an extension for which Highway has no target: AVX-VNNI, or Arm's sdot
  pairs,      // two bytes into 16 bits: vpmaddubsw. The sums may wrap, as long as the true one fits.
  shorts,     // two 16-bit numbers into 32 bits: vpmaddwd, where pairs of 8-bit weights would saturate
};

constexpr Dot kOwnDot = HWY_TARGET == HWY_AVX2 ? Dot::pairs : Dot::quads;
constexpr bool kSignedCodes = HWY_ARCH_ARM != 0;

// What is left of a format once it is unpacked. Formats that agree in it share a strip kernel.
struct Arithmetic {
  Dot dot;
  int block;
  int group;
  bool offsets;
  bool biased;
  bool narrow;  // a group's sums fit in 16 bits, so that one instruction widens and scales them
  int step = dot == Dot::shorts ? 2 : 4;  // weights of a row in one instruction
  int groups = block > group ? block / group : 0;
  bool fused = true;  // with VNNI, that instruction also adds them

  constexpr InputFormat input(const Levels& levels = {.bias = 1}) const {
    InputFormat format{dot == Dot::shorts ? 2 : 1, block, group, dot == Dot::pairs, offsets, biased ? levels.bias : 0};
    if (narrow && format.terms() * levels.reach * INT8_MAX > INT16_MAX) format.reach = levels.reach;
    return format;
  }
};

constexpr Arithmetic arithmetic_of(const Packing& packing, Dot best) {
  const Dot dot = best == Dot::pairs && packing.bits == 8 ? Dot::shorts : best;
  const bool narrow = dot == Dot::pairs || (HWY_ARCH_X86 != 0 && packing.groups() > 1 && !packing.wide);
  return {dot,   packing.block, packing.group, packing.offsets, packing.biased && !(kSignedCodes && packing.wide),
          narrow};
}

constexpr Arithmetic unfused(Arithmetic arithmetic) {
  arithmetic.fused = false;
  return arithmetic;
}

// Keeps the compiler from regrouping a chain of additions, which would spill its terms.
HWY_INLINE Words pinned(Words sum) {
#if HWY_ARCH_X86
  asm("" : "+v"(sum.raw));
#endif
  return sum;
}

HWY_INLINE Words add_shorts(Words a, Words b) {
  return pinned(hn::BitCast(di32, hn::Add(hn::BitCast(di16, a), hn::BitCast(di16, b))));
}

HWY_INLINE Words dot_shorts(Words a, Words b) {
  return hn::WidenMulPairwiseAdd(di32, hn::BitCast(di16, a), hn::BitCast(di16, b));
}

template <Dot Kind, bool Fused = true>
HWY_INLINE Words accumulate_shorts(Words sum, Words a, Words b) {
#if HWY_TARGET == HWY_AVX3_DL
  if constexpr (Fused) {
    return pinned(hn::SatWidenMulPairwiseAccumulate(di32, hn::BitCast(di16, a), hn::BitCast(di16, b), sum));
  }
#elif HWY_TARGET == HWY_AVX2
  if constexpr (Kind == Dot::extension) {
    asm("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "xm"(b.raw));
    return sum;
  }
#endif
  return pinned(hn::Add(sum, dot_shorts(a, b)));
}

// What `accumulate` takes at a step through a token's values. Arm picks the step's quad out of four.
template <Dot Kind>
HWY_INLINE Words values_at(const uint8_t* values, int step) {
  return Kind == Dot::extension && HWY_ARCH_ARM ? load_words(values + step / 4 * 16)
                                                : broadcast_word(values + step * 4);
}

HWY_INLINE Words accumulate_in_extension(Words sum, [[maybe_unused]] Words codes, [[maybe_unused]] Words x,
                                         [[maybe_unused]] int step) {
#if HWY_ARCH_ARM
#define HEARTH_SDOT(quad) \
  asm(".arch_extension dotprod\nsdot %0.4s, %1.16b, %2.4b[" #quad "]" : "+w"(sum.raw) : "w"(codes.raw), "w"(x.raw))
  if (step % 4 == 0) HEARTH_SDOT(0);
  if (step % 4 == 1) HEARTH_SDOT(1);
  if (step % 4 == 2) HEARTH_SDOT(2);
  if (step % 4 == 3) HEARTH_SDOT(3);
#undef HEARTH_SDOT
#elif HWY_TARGET == HWY_AVX2
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(codes.raw), "x"(x.raw));  // the unsigned operand is %1
#endif
  return sum;
}

template <Dot Kind>
HWY_INLINE Words accumulate(Words sum, Words codes, Words x, int step) {
  if constexpr (Kind == Dot::extension) {
    return accumulate_in_extension(sum, codes, x, step);
  } else if constexpr (Kind == Dot::shorts) {
    return pinned(hn::Add(sum, dot_shorts(codes, x)));
  } else if constexpr (Kind == Dot::pairs) {
    const auto pairs = hn::SatWidenMulPairwiseAdd(di16, hn::BitCast(du8, codes), hn::BitCast(di8, x));
    return add_shorts(sum, hn::BitCast(di32, pairs));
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

// total + sum * a group's scale. If the sums are narrow, the scale is a 16-bit number beside each of them.
template <Arithmetic A>
HWY_INLINE Words add_group(Words total, Words sum, Words scale) {
  return A.narrow ? accumulate_shorts<A.dot, A.fused>(total, sum, scale) : pinned(hn::MulAdd(sum, scale, total));
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
