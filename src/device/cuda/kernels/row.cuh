#pragma once

#include "device/cuda/kernels/common.cuh"

// Residual sums and norms over one row, by a block of kRowThreads threads. Each thread keeps the same columns
// throughout, so only sums of squares need a barrier.
namespace hearth::cuda {

constexpr int kRowSlots = kMaxRowWidth / kRowThreads / 4;

struct RowSlice {
  Floats slot[kRowSlots];
};

template <class F>
HEARTH_DEVICE void for_each_slot(int width, F f) {
#pragma unroll
  for (int i = 0; i < kRowSlots; ++i) {
    const int column = 4 * (i * kRowThreads + thread_index());
    if (column >= width) break;
    f(i, column);
  }
}

// Fetches into shared memory what is known before the previous kernel ends.
HEARTH_DEVICE void stash_row_constants(const RowArgs& args, int row) {
  const auto stash = [&](const float* from, int offset) {
    if (offset == 0) return;
#pragma unroll 1
    for (int column = 4 * thread_index(); column < args.width; column += 4 * kRowThreads) {
      copy_async(shared_at<float>(offset) + column, from + column);
    }
  };
  stash(args.norm.weight, args.norm.stash);
  stash(args.branch_norm.weight, args.branch_norm.stash);
  stash(args.first.norm.weight, args.first.norm.stash);
  stash(args.second.norm.weight, args.second.norm.stash);
  if (args.base_stash != 0) stash(row_of<float>(args.base, row), args.base_stash);
  commit_copies();
}

// Each norm of a row has its own `turn`, below 4.
HEARTH_DEVICE void normalise(RowSlice& x, const NormArgs& norm, int width, int turn) {
  if (!norm.on) return;
  float squares = 0;
  for_each_slot(width, [&](int i, int) { squares = dot(x.slot[i], x.slot[i], squares); });
  squares = warp_sum(squares);
  Floats* sums = shared_at<Floats>(turn * kNarrowWarps * 4);
  if (lane_index() == 0) reinterpret_cast<float*>(sums)[warp_index()] = squares;
  sync_block();
  squares = 0;
#pragma unroll
  for (int i = 0; i < kNarrowWarps / 4; ++i) {
    const Floats four = sums[i];
    squares += (four[0] + four[1]) + (four[2] + four[3]);
  }
  const float factor = rms_factor(squares, width, norm.epsilon);
  const float* weight = norm.stash != 0 ? shared_at<float>(norm.stash) : norm.weight;
  for_each_slot(width, [&](int i, int column) {
    const Floats by = weight != nullptr ? *reinterpret_cast<const Floats*>(weight + column) : Floats{1, 1, 1, 1};
#pragma unroll
    for (int e = 0; e < 4; ++e) x.slot[i][e] = x.slot[i][e] * factor * by[e];
  });
}

// Calls emit(column, four values) for columns [first, first + width) of the row, counted from `first`.
template <class Emit>
HEARTH_DEVICE void prepare_row(const RowArgs& args, int row, int first, bool write_combined, Emit emit) {
  const int width = args.width;
  RowSlice x{}, y{};
  for_each_slot(width, [&](int i, int column) { x.slot[i] = load_floats(args.first.value, row, first + column); });
  const bool has_second = args.second.value.data != nullptr;
  if (has_second) {
    for_each_slot(width, [&](int i, int column) { y.slot[i] = load_floats(args.second.value, row, first + column); });
  }
  wait_for_copies<0>();
  if (args.base.data != nullptr) {
    const auto gate = [&](const View& view) {
      return view.data != nullptr ? sigmoid(*row_of<float>(view, row)) : 1.0F;
    };
    const float first_gate = gate(args.first.gate), second_gate = gate(args.second.gate);
    normalise(x, args.first.norm, width, 0);
    normalise(y, args.second.norm, width, 1);
    const float* base =
        args.base_stash != 0 ? shared_at<float>(args.base_stash) : row_of<float>(args.base, row) + first;
    for_each_slot(width, [&](int i, int column) {
#pragma unroll
      for (int e = 0; e < 4; ++e) x.slot[i][e] = fmaf(y.slot[i][e], second_gate, x.slot[i][e] * first_gate);
      y.slot[i] = *reinterpret_cast<const Floats*>(base + column);
    });
    normalise(x, args.branch_norm, width, 2);
    for_each_slot(width, [&](int i, int column) {
#pragma unroll
      for (int e = 0; e < 4; ++e) x.slot[i][e] = fmaf(x.slot[i][e], args.branch_scale, y.slot[i][e]) * args.out_scale;
      if (write_combined) *reinterpret_cast<Floats*>(row_of<float>(args.combined, row) + first + column) = x.slot[i];
    });
  }
  normalise(x, args.norm, width, 3);
  for_each_slot(width, [&](int i, int column) { emit(column, x.slot[i]); });
}

}  // namespace hearth::cuda
