// Compiled once for each instruction set; see hwy/foreach_target.h.
#if defined(HEARTH_DEVICE_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_DEVICE_CPU_SIMD_INL_H
#undef HEARTH_DEVICE_CPU_SIMD_INL_H
#else
#define HEARTH_DEVICE_CPU_SIMD_INL_H
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "device/cpu/kernels/kernels.h"
#include "device/exp-inl.h"
#include "format/layouts.h"

// Arrays of vectors stay in registers only if the loops over them are unrolled.
#define HEARTH_UNROLL _Pragma("GCC unroll 32")
#define HEARTH_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {

using namespace cpu;

constexpr hn::ScalableTag<float> df;
constexpr hn::ScalableTag<int32_t> di32;
constexpr hn::ScalableTag<int16_t> di16;
constexpr hn::ScalableTag<uint16_t> du16;
constexpr hn::ScalableTag<int8_t> di8;
constexpr hn::ScalableTag<uint8_t> du8;
using Floats = hn::Vec<decltype(df)>;
using Words = hn::Vec<decltype(di32)>;

constexpr int kLanes = hn::MaxLanes(df);
constexpr int kPanel = 2 * kLanes;
static_assert(kPanel <= kMostPanel);

// Two accumulators for each token fill half of the registers. SSE2 is there so that the program runs at all.
constexpr int kTileTokens = HWY_TARGET == HWY_SSE2 ? 2 : HWY_TARGET == HWY_AVX2 ? 4 : 8;

template <class T>
HWY_INLINE Floats load_floats(const T* from) {
  if constexpr (hwy::IsSame<T, float>()) {
    return hn::LoadU(df, from);
  } else {
    return hn::PromoteTo(df, hn::LoadU(hn::Rebind<T, decltype(df)>(), from));
  }
}

HWY_INLINE Words load_words(const uint8_t* from) { return hn::BitCast(di32, hn::LoadU(du8, from)); }

HWY_INLINE Words broadcast_word(const uint8_t* from) { return hn::Set(di32, layout::load<int32_t>(from)); }

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats one = hn::Set(df, 1);
  return hn::Div(one, hn::Add(one, exponential(df, hn::Neg(x))));
}

// A vector's place in rows of floats.
template <bool Whole>
struct Place {
  int first;
  int count;

  HWY_INLINE Floats load(const float* row) const {
    return Whole ? hn::LoadU(df, row + first) : hn::LoadN(df, row + first, count);
  }
  HWY_INLINE void store(Floats value, float* row) const {
    Whole ? hn::StoreU(value, df, row + first) : hn::StoreN(value, df, row + first, count);
  }
};

template <class Body>
HWY_INLINE void for_each_vector(int count, const Body& body) {
  int first = 0;
  for (; first + kLanes <= count; first += kLanes) body(Place<true>{first, kLanes});
  if (first < count) body(Place<false>{first, count - first});
}

// Calls body(token, half) for each accumulator of a tile.
template <int Tokens, class Body>
HWY_INLINE void for_each_sum(const Body& body) {
  HEARTH_UNROLL
  for (int t = 0; t < Tokens; ++t) {
    body(t, 0);
    body(t, 1);
  }
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
