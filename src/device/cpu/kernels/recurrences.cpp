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

// Even and odd rows add to sums of their own, since one chain of FMAs would wait for itself.
struct ColumnSums {
  Floats parts[2][2];  // [parity][half]

  static HWY_INLINE ColumnSums zero() { return {{{hn::Zero(df), hn::Zero(df)}, {hn::Zero(df), hn::Zero(df)}}}; }
  HWY_INLINE void add(int parity, int half, Floats state, Floats factor) {
    parts[parity][half] = hn::MulAdd(state, factor, parts[parity][half]);
  }
  HWY_INLINE Floats total(int half) const { return hn::Add(parts[0][half], parts[1][half]); }
};

// Calls body(row, its parity).
template <class Body>
HWY_INLINE void for_each_state_row(ptrdiff_t size, const Body& body) {
  ptrdiff_t i = 0;
  for (; i + 2 <= size; i += 2) {
    body(i, 0);
    body(i + 1, 1);
  }
  if (i < size) body(i, 0);
}

// One pass over the state for each token: it is updated, read with q, and read with the next token's k. The first
// token has a pass of its own for that last sum, which adds in the same order.
template <bool Whole>
void advance(const DeltaStrip& given) {
  const DeltaStrip strip = given;
  const ptrdiff_t size = strip.head_size;
  const Place<Whole> places[2] = {{0, strip.columns}, {kLanes, std::max(strip.columns - kLanes, 0)}};
  const float* next_strip = strip.state + size * kPanel;
  ColumnSums recalled = ColumnSums::zero();
  for_each_state_row(size, [&](ptrdiff_t i, int parity) HEARTH_LAMBDA {
    HEARTH_UNROLL
    for (int half = 0; half < 2; ++half) {
      recalled.add(parity, half, hn::Load(df, strip.state + i * kPanel + half * kLanes), hn::Set(df, strip.k[i]));
    }
  });

  for (int t = 0; t < strip.tokens; ++t) {
    const float* q = strip.q + t * size;
    const float* k = strip.k + t * size;
    const float* next_k = t + 1 < strip.tokens ? k + size : k;
    for (int line = 0; line < kPanel; line += 16) {
      hwy::Prefetch(strip.v + (t + 2) * size + line);
      prefetch_to_write(strip.out + t * strip.out_stride + line);
    }
    const Floats decay = hn::Set(df, strip.rates[2 * t]);
    Floats change[2];
    HEARTH_UNROLL
    for (int half = 0; half < 2; ++half) {
      const Floats error = hn::NegMulAdd(recalled.total(half), decay, places[half].load(strip.v + t * size));
      change[half] = hn::Mul(error, hn::Set(df, strip.rates[2 * t + 1]));
    }
    ColumnSums out = recalled = ColumnSums::zero();
    for_each_state_row(size, [&](ptrdiff_t i, int parity) HEARTH_LAMBDA {
      for (int line = 0; line < kPanel; line += 16) hwy::Prefetch(next_strip + i * kPanel + line);
      const Floats factors[3] = {hn::Set(df, k[i]), hn::Set(df, q[i]), hn::Set(df, next_k[i])};
      HEARTH_UNROLL
      for (int half = 0; half < 2; ++half) {
        float* place = strip.state + i * kPanel + half * kLanes;
        const Floats state = hn::MulAdd(change[half], factors[0], hn::Mul(hn::Load(df, place), decay));
        hn::Store(state, df, place);
        out.add(parity, half, state, factors[1]);
        recalled.add(parity, half, state, factors[2]);
      }
    });
    HEARTH_UNROLL
    for (int half = 0; half < 2; ++half) places[half].store(out.total(half), strip.out + t * strip.out_stride);
  }
}

void delta_rule(const DeltaStrip& strip) { strip.columns == kPanel ? advance<true>(strip) : advance<false>(strip); }

}  // namespace

void add_recurrences(Kernels& kernels) {
  kernels.convolve = convolve;
  kernels.delta_rule = delta_rule;
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
