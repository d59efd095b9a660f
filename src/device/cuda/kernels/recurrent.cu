// The short convolution, and the delta rule for generated tokens.
#include "device/cuda/kernels/recurrent_parts.cuh"

namespace hearth::cuda {
namespace {

// Grid: (runs of 128 channels, runs of rows). A run that starts a span also leaves the span's history; the others
// start at least kMaxTaps rows into it, or do nothing.
struct Convolve {
  static HEARTH_DEVICE void run(const ShortConvolutionArgs& args) {
    const int index = block_x() * 128 + thread_index(), first = block_y() * args.run;
    const RowInfo row = row_info(args.table, first);
    const bool starts = row.index_in_span == 0;
    if (index >= args.channels || (args.run == 1 && !starts)) return;
    Channel channel;
    channel.load_taps(args.convolution, index);
    channel.window = starts ? load_history(args.convolution, row, index) : Floats{};
    await_inputs_and_release(args.trace);

    const auto input = [&](int at) {
      const float* in = row_of<float>(args.in, at) + index;
      return in[0] * in[2 * args.channels];
    };
    const int span_start = first - row.index_in_span, span_end = span_start + row.span_rows;
    const int end = args.run == 1 ? span_end : lesser(span_end, first + args.run);
    channel.window = window_after(channel.window, span_start, first, input);
#pragma unroll 1
    for (int at = first; at < end; ++at) {
      const float gate = row_of<float>(args.in, at)[args.channels + index];
      channel.push(input(at));
      store(args.out, at, index, gate * channel.output());
    }
    if (starts) *history_of(args.convolution, row, index) = window_after(channel.window, end, span_end, input);
  }
};

// Grid: (value heads, rows); the block of a span's first row does the span. The state stays in registers: warp w has
// keys 8w to 8w + 7, and a lane four values. One pass gives M'k and M'q, since o = decay * M'q + (k . q) * delta.
struct DeltaStep {
  static HEARTH_DEVICE void run(const DeltaArgs& args) {
    const int head = block_x();
    const RowInfo row = row_info(args.table, block_y());
    if (row.index_in_span != 0) return;
    auto* stored = reinterpret_cast<Floats*>(delta_state(args, row, head)) + 8 * 32 * warp_index() + lane_index();
    Floats state[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) state[i] = row.position > 0 ? stored[32 * i] : Floats{};
    const bool convolves = thread_index() < 3 * kDeltaSize;
    const int column = delta_channel(args, head, convolves ? thread_index() : 0);
    const int history = head * 3 * kDeltaSize + thread_index();
    Channel channel{};
    if (convolves) {
      channel.load_taps(args.convolution, column);
      channel.window = load_history(args.convolution, row, history);
    } else {
      // The last warps do not convolve; they keep the head's constants in the same registers.
      channel.taps = delta_norm_weight(args);
      channel.window = {args.decay[head], args.alpha_bias[head], 0, 0};
    }
    await_inputs_and_release(args.trace);

    auto* qkv = shared_at<float>(0);
    float* reads = qkv + 3 * kDeltaSize;  // [warp][k, q][value]
    float* delta = reads + 2 * 16 * kDeltaSize;
    float* out = delta + kDeltaSize;
#pragma unroll 1
    for (int at = block_y(); at < block_y() + row.span_rows; ++at) {
      Floats z{};
      float decay = 0, beta = 0;
      if (convolves) {
        channel.push(row_of<float>(args.qkv, at)[column]);
        qkv[thread_index()] = silu(channel.output());
      } else {
        z = load_floats(args.z, at, head * kDeltaSize + 4 * lane_index());
        beta = row_of<float>(args.beta, at)[head];
        decay = fast_exp(log_decay(row_of<float>(args.alpha, at)[head], channel.window[0], channel.window[1]));
      }
      sync_block();

      const float* q = qkv + 8 * warp_index();
      const float* k = q + kDeltaSize;
#pragma unroll
      for (int which = 0; which < 2; ++which) {
        Floats read{};
#pragma unroll
        for (int i = 0; i < 32; ++i) read[i % 4] = fmaf(state[i / 4][i % 4], (which == 0 ? k : q)[i / 4], read[i % 4]);
        reinterpret_cast<Floats*>(reads)[(2 * warp_index() + which) * 32 + lane_index()] = read;
      }
      float q_factor = 0, k_factor = 0, overlap = 0;
      if (!convolves) {
        const Floats q4 = reinterpret_cast<const Floats*>(qkv)[lane_index()];
        const Floats k4 = reinterpret_cast<const Floats*>(qkv)[32 + lane_index()];
        q_factor = inverse_length(warp_sum(dot(q4, q4)), args.norm.epsilon) * kDeltaQueryScale;
        k_factor = inverse_length(warp_sum(dot(k4, k4)), args.norm.epsilon);
        overlap = warp_sum(dot(q4, k4));
      }
      sync_block();

      const int value = thread_index() - 3 * kDeltaSize;
      if (!convolves) {
        float by_k = 0, by_q = 0;
#pragma unroll
        for (int warp = 0; warp < 16; ++warp) {
          by_k += reads[2 * warp * kDeltaSize + value];
          by_q += reads[(2 * warp + 1) * kDeltaSize + value];
        }
        const float change = k_factor * sigmoid(beta) * fmaf(by_k, -decay * k_factor, qkv[2 * kDeltaSize + value]);
        delta[value] = change;
        out[value] = q_factor * fmaf(overlap, change, decay * by_q);
        if (value == 0) qkv[2 * kDeltaSize] = decay;
      }
      sync_block();

      const Floats change = reinterpret_cast<const Floats*>(delta)[lane_index()];
      decay = qkv[2 * kDeltaSize];
#pragma unroll
      for (int i = 0; i < 32; ++i) state[i / 4][i % 4] = fmaf(k[i / 4], change[i % 4], decay * state[i / 4][i % 4]);
      const bool last = at + 1 == block_y() + row.span_rows;
      if (last) {
#pragma unroll
        for (int i = 0; i < 8; ++i) stored[32 * i] = state[i];
      }
      if (warp_index() == 15) {
        const Floats o = reinterpret_cast<const Floats*>(out)[lane_index()];
        store_floats(args.out, at, head * kDeltaSize + 4 * lane_index(), gate_head(args, o, channel.taps, z));
      }
      if (!last) sync_block();
    }
    if (convolves) *history_of(args.convolution, row, history) = channel.window;
  }
};

}  // namespace

void add_recurrent_kernels(KernelTable& table) {
  table[{"short convolution", 0}] = kernel_of<Convolve, ShortConvolutionArgs, 128>();
  table[{"delta step", 0}] = kernel_of<DeltaStep, DeltaArgs, 512, 2>();
}

}  // namespace hearth::cuda
