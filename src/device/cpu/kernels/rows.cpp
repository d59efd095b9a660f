// Norms, activations and other work on rows of floats.

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/rows.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

float sum_of_squares(const float* x, int count) {
  Floats sums[4] = {hn::Zero(df), hn::Zero(df), hn::Zero(df), hn::Zero(df)};
  for (; count >= 4 * kLanes; count -= 4 * kLanes) {
    HEARTH_UNROLL
    for (Floats& sum : sums) {
      sum = hn::MulAdd(hn::LoadU(df, x), hn::LoadU(df, x), sum);
      x += kLanes;
    }
  }
  Floats total = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for_each_vector(count, [&](auto at) HEARTH_LAMBDA { total = hn::MulAdd(at.load(x), at.load(x), total); });
  return hn::ReduceSum(df, total);
}

void scale(const float* x, float factor, int count, float* out) {
  for_each_vector(count, [&](auto at) HEARTH_LAMBDA { at.store(hn::Mul(at.load(x), hn::Set(df, factor)), out); });
}

void normalise(const Norm& norm, const float* x, int count, float* out) {
  const int width = norm.width;
  if (width == 0) return scale(x, 1, count, out);
  const float* weight = norm.weight.data();
  for (; count > 0; count -= width, x += width, out += width) {
    const float factor = 1 / std::sqrt(sum_of_squares(x, width) / static_cast<float>(width) + norm.epsilon);
    if (norm.weight.empty()) {
      scale(x, factor, width, out);
    } else {
      for_each_vector(width, [&](auto at) HEARTH_LAMBDA {
        at.store(hn::Mul(hn::Mul(at.load(x), hn::Set(df, factor)), at.load(weight)), out);
      });
    }
  }
}

void multiply(const float* x, const float* y, int count, float* out) {
  for_each_vector(count, [&](auto at) HEARTH_LAMBDA { at.store(hn::Mul(at.load(x), at.load(y)), out); });
}

void add_scaled(const float* x, const float* y, float y_scale, float factor, int count, float* out) {
  for_each_vector(count, [&](auto at) HEARTH_LAMBDA {
    at.store(hn::Mul(hn::MulAdd(at.load(y), hn::Set(df, y_scale), at.load(x)), hn::Set(df, factor)), out);
  });
}

void gate(const float* x, const float* gates, int count, float* out) {
  for_each_vector(count, [&](auto at) HEARTH_LAMBDA { at.store(hn::Mul(at.load(x), sigmoid(at.load(gates))), out); });
}

// tanh(x) = 2 sigmoid(2x) - 1
void soft_cap(const float* x, float factor, float cap, int count, float* out) {
  for_each_vector(count, [&](auto at) HEARTH_LAMBDA {
    const Floats share = sigmoid(hn::Mul(at.load(x), hn::Set(df, 2 * factor / cap)));
    at.store(hn::MulSub(share, hn::Set(df, 2 * cap), hn::Set(df, cap)), out);
  });
}

template <Activation Kind>
HWY_INLINE Floats activate(Floats g, Floats u) {
  Floats argument = g;
  if constexpr (Kind == Activation::gelu) {
    constexpr float kSlope = 1.5957691216F;  // 2 sqrt(2 / pi)
    argument = hn::Mul(g, hn::MulAdd(hn::Mul(g, g), hn::Set(df, kSlope * 0.044715F), hn::Set(df, kSlope)));
  } else if constexpr (Kind == Activation::clamped_silu) {
    g = hn::Min(g, hn::Set(df, 7));
    u = hn::Add(hn::Clamp(u, hn::Set(df, -7), hn::Set(df, 7)), hn::Set(df, 1));
    argument = hn::Mul(g, hn::Set(df, 1.702F));
  }
  return hn::Mul(hn::Mul(g, sigmoid(argument)), u);
}

template <Activation Kind>
void finish_with(const Epilogue& given) {
  const Epilogue job = given;
  for (int t = 0; t < job.tokens; ++t) {
    float* out = job.out + t * job.out_stride;
    for_each_vector(job.rows, [&](auto at) HEARTH_LAMBDA {
      const auto read = [&](const PanelSums& sums) HEARTH_LAMBDA {
        const size_t panel = static_cast<size_t>(at.first) / kPanel;
        const Floats floats = at.load(sums.first + t * sums.token_stride + panel * (sums.panel_stride - kPanel));
        return sums.bias != nullptr ? hn::Add(floats, at.load(sums.bias)) : floats;
      };
      at.store(Kind == Activation::none ? read(job.main) : activate<Kind>(read(job.main), read(job.up)), out);
    });
  }
}

void finish_panel(const Epilogue& job) {
  switch (job.activation) {
    case Activation::none:
      return finish_with<Activation::none>(job);
    case Activation::silu:
      return finish_with<Activation::silu>(job);
    case Activation::gelu:
      return finish_with<Activation::gelu>(job);
    case Activation::clamped_silu:
      return finish_with<Activation::clamped_silu>(job);
  }
}

}  // namespace

void add_rows(Kernels& kernels) {
  kernels.sum_of_squares = sum_of_squares;
  kernels.normalise = normalise;
  kernels.scale = scale;
  kernels.multiply = multiply;
  kernels.add_scaled = add_scaled;
  kernels.gate = gate;
  kernels.soft_cap = soft_cap;
  kernels.finish_panel = finish_panel;
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
