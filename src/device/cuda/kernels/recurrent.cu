// The short convolution, the delta rule for generated tokens, and a drafter's carried row.
//
// The `Guesses` variants also replay the log that an earlier pass left, store the state before a span's guesses, and
// log those. Whichever thread overwrites a part of the log has read it itself, or passed a barrier with all that did.
#include "device/cuda/kernels/recurrent_parts.cuh"

namespace hearth::cuda {
namespace {

HEARTH_DEVICE Floats replayed_history(const ShortConvolutionArgs& args, const RowInfo& row, int index) {
  return window_after(load_history(args.convolution, row, index), 0, row.replayed,
                      [&](int entry) { return log_of(args.log, row)[entry * args.channels + index]; });
}

// Grid: (runs of 128 channels, runs of rows). A run that starts a span also leaves the span's history; the others
// start at least kMaxTaps rows into it, or do nothing.
template <bool Guesses>
struct Convolve {
  static HEARTH_DEVICE void run(const ShortConvolutionArgs& args) {
    const int index = block_x() * 128 + thread_index(), first = block_y() * args.run;
    const RowInfo row = row_info(args.table, first);
    const bool starts = row.index_in_span == 0;
    if (index >= args.channels || (args.run == 1 && !starts)) return;
    Channel channel;
    channel.load_taps(args.convolution, index);
    if constexpr (Guesses) {
      channel.window = replayed_history(args, row, index);
    } else {
      channel.window = starts ? load_history(args.convolution, row, index) : Floats{};
    }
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
      if constexpr (Guesses) {
        const int guess = at - (span_end - row.guesses);
        if (guess == -1) *history_of(args.convolution, row, index) = channel.window;
        if (guess >= 0) log_of(args.log, row)[guess * args.channels + index] = channel.window[kMaxTaps - 1];
      }
    }
    if (!Guesses && starts) {
      *history_of(args.convolution, row, index) = window_after(channel.window, end, span_end, input);
    }
  }
};

struct ReplayConvolution {
  static HEARTH_DEVICE void run(const ShortConvolutionArgs& args) {
    await_inputs(args.trace);
    const int index = block_x() * 128 + thread_index();
    const RowInfo row = replaying_row(args.log);
    if (index < args.channels) *history_of(args.convolution, row, index) = replayed_history(args, row, index);
  }
};

HEARTH_DEVICE Floats* own_state(const DeltaArgs& args, const RowInfo& row) {
  return reinterpret_cast<Floats*>(delta_state(args, row, block_x())) + 8 * 32 * warp_index() + lane_index();
}

HEARTH_DEVICE DeltaEntry& delta_entry(const DeltaArgs& args, const RowInfo& row, int entry) {
  return reinterpret_cast<DeltaEntry*>(log_of(args.log, row))[entry * args.value_heads + block_x()];
}

// `key` is the warp's eight.
HEARTH_DEVICE void update(Floats (&state)[8], const float* key, const Floats& change, float decay) {
#pragma unroll
  for (int i = 0; i < 32; ++i) state[i / 4][i % 4] = fmaf(key[i / 4], change[i % 4], decay * state[i / 4][i % 4]);
}

// The very updates that the guesses made, so it needs neither sums nor barriers.
HEARTH_DEVICE void replay(const DeltaArgs& args, const RowInfo& row, Floats (&state)[8], Floats& window) {
#pragma unroll 1
  for (int i = 0; i < row.replayed; ++i) {
    const DeltaEntry& entry = delta_entry(args, row, i);
    update(state, entry.key + 8 * warp_index(), reinterpret_cast<const Floats*>(entry.change)[lane_index()],
           entry.decay);
  }
  if (thread_index() >= 3 * kDeltaSize) return;
  window =
      window_after(window, 0, row.replayed, [&](int i) { return delta_entry(args, row, i).inputs[thread_index()]; });
}

// Grid: (value heads, rows); the block of a span's first row does the span. The state stays in registers: warp w has
// keys 8w to 8w + 7, and a lane four values. One pass gives M'k and M'q, since o = decay * M'q + (k . q) * delta.
template <bool Guesses>
struct DeltaStep {
  static HEARTH_DEVICE void run(const DeltaArgs& args) {
    const int head = block_x();
    const RowInfo row = row_info(args.table, block_y());
    if (row.index_in_span != 0) return;
    Floats* stored = own_state(args, row);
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
    if constexpr (Guesses) replay(args, row, state, channel.window);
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
      update(state, k, change, decay);
      const bool last = at + 1 == block_y() + row.span_rows;
      const int guess = at - (block_y() + row.span_rows - row.guesses);
      if (Guesses ? guess == -1 : last) {
#pragma unroll
        for (int i = 0; i < 8; ++i) stored[32 * i] = state[i];
        if (Guesses && convolves) *history_of(args.convolution, row, history) = channel.window;
      }
      if (Guesses && guess >= 0) {
        DeltaEntry& entry = delta_entry(args, row, guess);
        if (convolves) {
          entry.inputs[thread_index()] = channel.window[kMaxTaps - 1];
        } else {
          entry.key[value] = qkv[kDeltaSize + value];
          entry.change[value] = delta[value];
          if (value == 0) entry.decay = decay;
        }
      }
      if (warp_index() == 15) {
        const Floats o = reinterpret_cast<const Floats*>(out)[lane_index()];
        store_floats(args.out, at, head * kDeltaSize + 4 * lane_index(), gate_head(args, o, channel.taps, z));
      }
      if (!last) sync_block();
    }
    if (!Guesses && convolves) *history_of(args.convolution, row, history) = channel.window;
  }
};

// Grid: value heads.
struct ReplayDelta {
  static HEARTH_DEVICE void run(const DeltaArgs& args) {
    await_inputs(args.trace);
    const RowInfo row = replaying_row(args.log);
    const bool convolves = thread_index() < 3 * kDeltaSize;
    const int history = block_x() * 3 * kDeltaSize + thread_index();
    Floats* stored = own_state(args, row);
    Floats state[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) state[i] = stored[32 * i];
    Floats window = convolves ? load_history(args.convolution, row, history) : Floats{};
    replay(args, row, state, window);
#pragma unroll
    for (int i = 0; i < 8; ++i) stored[32 * i] = state[i];
    if (convolves) *history_of(args.convolution, row, history) = window;
  }
};

// The block of a span's first row alone touches its state and log. This may be the first kernel after the table's
// fetch, so it reads nothing early.
struct CarryRow {
  static HEARTH_DEVICE void run(const CarryArgs& args) {
    await_inputs_and_release(args.trace);
    const int column = block_x() * 256 + thread_index(), at = block_y();
    if (column >= args.width) return;
    const RowInfo row = row_info(args.table, at);
    const auto in = [&](int index) { return row_of<float>(args.in, index)[column]; };
    if (row.index_in_span > 0) {
      if (args.out.data != nullptr) store(args.out, at, column, in(at - 1));
      return;
    }
    const auto entry = [&](int index) -> float& { return log_of(args.log, row)[index * args.width + column]; };
    float& stored = args.state[row.sequence * args.state_floats + column];
    const bool drafts = args.draft_entry >= 0;
    if (args.out.data != nullptr) {
      store(args.out, at, column, row.replayed > 0 ? entry(row.replayed - 1) : row.position > 0 || drafts ? stored : 0);
    }
    if (args.in.data == nullptr) return;
    const int first_guess = at + row.span_rows - row.guesses;
    (drafts ? entry(args.draft_entry) : stored) = in(first_guess - 1);
    for (int guess = 0; guess < row.guesses; ++guess) entry(guess) = in(first_guess + guess);
  }
};

}  // namespace

void add_recurrent_kernels(KernelTable& table) {
  table[{"short convolution", 0}] = kernel_of<Convolve<false>, ShortConvolutionArgs, 128>();
  table[{"short convolution", 1}] = kernel_of<Convolve<true>, ShortConvolutionArgs, 128>();
  table[{"replay convolution", 0}] = kernel_of<ReplayConvolution, ShortConvolutionArgs, 128>();
  table[{"delta step", 0}] = kernel_of<DeltaStep<false>, DeltaArgs, 512, kBesideAnother>();
  table[{"delta step", 1}] = kernel_of<DeltaStep<true>, DeltaArgs, 512>();
  table[{"replay delta rule", 0}] = kernel_of<ReplayDelta, DeltaArgs, 512>();
  table[{"carry", 0}] = kernel_of<CarryRow, CarryArgs, 256>();
}

}  // namespace hearth::cuda
