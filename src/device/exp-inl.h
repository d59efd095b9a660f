// Compiled once for each instruction set; see hwy/foreach_target.h.
#if defined(HEARTH_DEVICE_EXP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_DEVICE_EXP_INL_H
#undef HEARTH_DEVICE_EXP_INL_H
#else
#define HEARTH_DEVICE_EXP_INL_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// e^x within 3e-7 of itself, in half the instructions of Highway's Exp. Exactly 0 below -80, which keeps subnormal
// numbers out of later products, and e^88 above 88.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V exponential(D d, V x) {
  const hn::RebindToSigned<D> integers;
  const V bounded = hn::Min(hn::Set(d, 88.0F), x);
  const V rounder = hn::Set(d, 0x1.8p23F);  // adding it leaves the nearest integer in the low bits
  const V shifted = hn::MulAdd(bounded, hn::Set(d, 1.44269504F), rounder);
  const V twos = hn::Sub(shifted, rounder);
  const V rest =
      hn::NegMulAdd(twos, hn::Set(d, -2.12194440e-4F), hn::NegMulAdd(twos, hn::Set(d, 0.693359375F), bounded));
  V series = hn::Set(d, 1.0F / 720);
  HWY_UNROLL(6)
  for (const float coefficient : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = hn::MulAdd(series, rest, hn::Set(d, coefficient));
  }
  const auto bits = hn::Add(hn::BitCast(integers, series), hn::ShiftLeft<23>(hn::BitCast(integers, shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(d, -80.0F)), hn::BitCast(d, bits));
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
