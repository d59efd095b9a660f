#pragma once

#include <cmath>

#include "base/half.h"
#include "device/cuda/kernels/primitives.cuh"

// Small pieces that most kernels use.
namespace hearth::cuda {

constexpr float kMinusInfinity = -__builtin_huge_valf();

template <class T>
HEARTH_DEVICE T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
HEARTH_DEVICE T greater(T a, T b) {
  return b > a ? b : a;
}

HEARTH_DEVICE int lane_index() { return thread_index() & 31; }
HEARTH_DEVICE int warp_index() { return thread_index() >> 5; }
// A lane's place in an mma fragment: g and t.
HEARTH_DEVICE int quad_index() { return lane_index() >> 2; }
HEARTH_DEVICE int index_in_quad() { return thread_index() & 3; }

// Tells the compiler that all lanes agree, so that it can branch without care for divergence.
HEARTH_DEVICE int same_in_warp(int value) { return shuffle(value, 0); }

template <class T>
HEARTH_DEVICE T* shared_at(int offset) {
  return reinterpret_cast<T*>(shared_memory() + offset);
}

HEARTH_DEVICE void stamp(Trace* trace, uint64_t Trace::* moment) {
  if (trace != nullptr && thread_index() + block_x() + block_y() + block_z() == 0) trace->*moment = clock_ns();
}

// Before this a kernel may read only what the kernel before it does not write, and may write no global memory.
HEARTH_DEVICE void await_inputs(Trace* trace) {
  wait_for_previous_kernel();
  stamp(trace, &Trace::released);
}

// For a short kernel, during which the next one can fetch its weights.
HEARTH_DEVICE void await_inputs_and_release(Trace* trace) {
  await_inputs(trace);
  let_next_kernel_start();
}

HEARTH_DEVICE RowInfo row_info(const int* table, int row) {
  return reinterpret_cast<const RowInfo*>(table + kFirstRowWord)[row];
}

// Over runs of `Lanes` lanes.
template <int Lanes = 32>
HEARTH_DEVICE float warp_sum(float value) {
#pragma unroll
  for (int mask = Lanes / 2; mask > 0; mask /= 2) value += shuffle_xor(value, mask);
  return value;
}

template <int Lanes = 32, class T>
HEARTH_DEVICE T warp_max(T value) {
#pragma unroll
  for (int mask = Lanes / 2; mask > 0; mask /= 2) value = greater(value, shuffle_xor(value, mask));
  return value;
}

HEARTH_DEVICE float dot(const Floats& a, const Floats& b, float sum = 0) {
  return fmaf(a[3], b[3], fmaf(a[2], b[2], fmaf(a[1], b[1], fmaf(a[0], b[0], sum))));
}

HEARTH_DEVICE float rms_factor(float squares, int width, float epsilon) {
  return inverse_sqrt(fast_divide(squares, static_cast<float>(width)) + epsilon);
}

HEARTH_DEVICE float sigmoid(float x) { return fast_divide(1.0F, 1.0F + fast_exp(-x)); }
HEARTH_DEVICE float silu(float x) { return x * sigmoid(x); }

// Unsigned numbers in the order of the floats.
HEARTH_DEVICE uint32_t ordered_bits(float x) {
  const uint32_t bits = bits_of_float(x + 0.0F);  // minus zero is zero
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
}

// Stored halves are never infinite, so that a weight of zero always gives zero.
HEARTH_DEVICE float saturate(float x) { return fminf(fmaxf(x, -65504.0F), 65504.0F); }
HEARTH_DEVICE uint16_t to_half(float x) { return float_to_f16(saturate(x)); }
HEARTH_DEVICE Halves to_halves(float low, float high) { return pack_halves(saturate(low), saturate(high)); }

template <class T>
HEARTH_DEVICE T* row_of(const View& view, int row) {
  return static_cast<T*>(view.data) + static_cast<int64_t>(row) * view.stride;
}

// Lane t holds the weights of columns 16 s + 4 t + 2 o + e for step s of a group (see tiling.h). The narrow product
// loads a lane's eight inputs at once, as (t, s, o, e); the wide one has the hardware load them, as (s, o, t, e).
HEARTH_DEVICE int narrow_column(int column) { return (column & ~28) | (column >> 2 & 4) | (column << 1 & 24); }
HEARTH_DEVICE int half_column(const View& view, int column) {
  return view.storage == Storage::narrow_f16 ? narrow_column(column)
                                             : (column & ~14) | (column >> 1 & 6) | (column << 2 & 8);
}

HEARTH_DEVICE float load(const View& view, int row, int column) {
  if (view.storage == Storage::f32) return row_of<float>(view, row)[column];
  return f16_to_float(row_of<uint16_t>(view, row)[half_column(view, column)]);
}

HEARTH_DEVICE void store(const View& view, int row, int column, float value) {
  if (view.storage == Storage::f32) {
    row_of<float>(view, row)[column] = value;
  } else {
    row_of<uint16_t>(view, row)[half_column(view, column)] = to_half(value);
  }
}

// The view holds floats, and `column` is a multiple of 4.
HEARTH_DEVICE Floats load_floats(const View& view, int row, int column) {
  return *reinterpret_cast<const Floats*>(row_of<float>(view, row) + column);
}

HEARTH_DEVICE void store_pair(const View& view, int row, int column, float first, float second) {
  if (view.storage == Storage::f32) {
    *reinterpret_cast<Pack<float, 2>*>(row_of<float>(view, row) + column) = {first, second};
  } else {
    *reinterpret_cast<Halves*>(row_of<uint16_t>(view, row) + half_column(view, column)) = to_halves(first, second);
  }
}

HEARTH_DEVICE void store_floats(const View& view, int row, int column, const Floats& x) {
  if (view.storage == Storage::f32) {
    *reinterpret_cast<Floats*>(row_of<float>(view, row) + column) = x;
  } else {
    store_pair(view, row, column, x[0], x[1]);
    store_pair(view, row, column + 2, x[2], x[3]);
  }
}

}  // namespace hearth::cuda
