// Short convolutions and the delta rule.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/recurrences.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

void convolve(const float* window, const float* weights, size_t stride, int taps, int count, float* out) {
  for_each_vector(count, [&](auto at) HEARTH_LAMBDA {
    Floats sum = hn::Zero(df);
    for (int tap = 0; tap < taps; ++tap) {
      sum = hn::MulAdd(at.load(window + tap * count), at.load(weights + tap * stride), sum);
    }
    at.store(sum, out);
  });
}

// One pass over the state for each token: it is updated, read with q, and read with the next token's k. The first
// token has a pass of its own for that last sum, which adds in the same order.
void delta_rule(const DeltaStrip& given) {
  const DeltaStrip strip = given;
  const int size = strip.head_size;
  const Place<false> places[2] = {{0, strip.columns}, {kLanes, std::max(strip.columns - kLanes, 0)}};
  Floats recalled[1][2] = {{hn::Zero(df), hn::Zero(df)}};
  multiply_floats(strip.state, size, strip.k, 0, recalled);

  for (int t = 0; t < strip.tokens; ++t) {
    const float* q = strip.q + t * size;
    const float* k = strip.k + t * size;
    const float* next_k = t + 1 < strip.tokens ? k + size : k;
    const Floats decay = hn::Set(df, strip.rates[2 * t]);
    Floats change[2];
    Floats out[2];
    HEARTH_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Floats error = hn::NegMulAdd(recalled[0][half], decay, places[half].load(strip.v + t * size));
      change[half] = hn::Mul(error, hn::Set(df, strip.rates[2 * t + 1]));
      out[half] = recalled[0][half] = hn::Zero(df);
    }
#pragma GCC unroll 2
    for (int i = 0; i < size; ++i) {
      for (int line = 0; line < kPanel; line += 16)
        hwy::Prefetch(strip.state + (size + i) * kPanel + line);  // the next strip
      const Floats factors[3] = {hn::Set(df, k[i]), hn::Set(df, q[i]), hn::Set(df, next_k[i])};
      HEARTH_UNROLL
      for (int half = 0; half < 2; ++half) {
        float* place = strip.state + i * kPanel + half * kLanes;
        const Floats state = hn::MulAdd(change[half], factors[0], hn::Mul(hn::Load(df, place), decay));
        hn::Store(state, df, place);
        out[half] = hn::MulAdd(state, factors[1], out[half]);
        recalled[0][half] = hn::MulAdd(state, factors[2], recalled[0][half]);
      }
    }
    HEARTH_UNROLL
    for (int half = 0; half < 2; ++half) places[half].store(out[half], strip.out + t * strip.out_stride);
  }
}

}  // namespace

void add_recurrences(Kernels& kernels) {
  kernels.convolve = convolve;
  kernels.delta_rule = delta_rule;
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
