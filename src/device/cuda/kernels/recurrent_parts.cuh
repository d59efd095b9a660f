#pragma once

#include "device/cuda/kernels/common.cuh"

namespace hearth::cuda {

// One channel of a causal convolution. `window` holds its last inputs, the newest last; that is also its history.
struct Channel {
  Floats taps;
  Floats window;

  HEARTH_DEVICE void load_taps(const ConvolutionArgs& args, int channel) {
#pragma unroll
    for (int i = 0; i < kMaxTaps; ++i) {
      const int tap = i - (kMaxTaps - args.taps);
      taps[i] = tap >= 0 ? args.weight[channel * args.taps + tap] : 0.0F;
    }
  }

  HEARTH_DEVICE void push(float x) { window = {window[1], window[2], window[3], x}; }
  HEARTH_DEVICE float output() const { return dot(taps, window); }
};

// `row` is the first of its span.
HEARTH_DEVICE Floats* history_of(const ConvolutionArgs& args, const RowInfo& row, int index) {
  return reinterpret_cast<Floats*>(args.history + row.sequence * args.state_floats) + index;
}

HEARTH_DEVICE Floats load_history(const ConvolutionArgs& args, const RowInfo& row, int index) {
  return row.position > 0 ? *history_of(args, row, index) : Floats{};
}

HEARTH_DEVICE float* log_of(const LogArgs& log, const RowInfo& row) { return log.entries + row.sequence * log.floats; }

// Stands for a span without rows, for a kernel that only replays.
HEARTH_DEVICE RowInfo replaying_row(const LogArgs& log) {
  return {
      .position = 1, .sequence = static_cast<int16_t>(log.sequence), .replayed = static_cast<uint8_t>(log.replayed)};
}

// Pushes input(i) for the last rows of [from, to): those that are still in the window afterwards.
template <class Input>
HEARTH_DEVICE Floats window_after(Floats window, int from, int to, Input input) {
#pragma unroll
  for (int i = kMaxTaps; i > 0; --i) {
    if (to - i >= from) window = {window[1], window[2], window[3], input(to - i)};
  }
  return window;
}

// Where channel i of a value head's (q, k, v) is in the input.
HEARTH_DEVICE int delta_channel(const DeltaArgs& args, int value_head, int i) {
  const int part = i / kDeltaSize;
  return (part * args.key_heads + (part == 2 ? value_head : value_head % args.key_heads)) * kDeltaSize + i % kDeltaSize;
}

HEARTH_DEVICE float* delta_state(const DeltaArgs& args, const RowInfo& row, int value_head) {
  return args.state + row.sequence * args.convolution.state_floats + value_head * kDeltaSize * kDeltaSize;
}

HEARTH_DEVICE float log_decay(float alpha, float decay, float bias) {
  const float x = alpha + bias;
  return decay * (x > 20.0F ? x : log1pf(fast_exp(x)));
}

HEARTH_DEVICE float inverse_length(float squares, float epsilon) {
  return inverse_sqrt(fmaxf(squares, fmaxf(epsilon * epsilon, 1e-37F)));
}

constexpr float kDeltaQueryScale = 0.0883883476F;  // 1 / sqrt(kDeltaSize)

// norm(o) * silu(z) for one head, by a warp. Each argument is the lane's four columns.
HEARTH_DEVICE Floats gate_head(const DeltaArgs& args, Floats o, const Floats& weight, const Floats& z) {
  const float factor = rms_factor(warp_sum(dot(o, o)), kDeltaSize, args.norm.epsilon);
#pragma unroll
  for (int e = 0; e < 4; ++e) o[e] = o[e] * factor * weight[e] * silu(z[e]);
  return o;
}

HEARTH_DEVICE Floats delta_norm_weight(const DeltaArgs& args) {
  return args.norm.weight != nullptr ? reinterpret_cast<const Floats*>(args.norm.weight)[lane_index()]
                                     : Floats{1, 1, 1, 1};
}

}  // namespace hearth::cuda
