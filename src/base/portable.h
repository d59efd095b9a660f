#pragma once

// Marks a small function that GPU kernels share with the host.
#ifdef __CUDACC__
#define HEARTH_PORTABLE __host__ __device__ __forceinline__
#else
#define HEARTH_PORTABLE inline
#endif

namespace hearth {

template <class T>
HEARTH_PORTABLE constexpr T ceil_div(T a, T b) {
  return (a + b - 1) / b;
}

template <class T>
HEARTH_PORTABLE constexpr T round_up(T a, T b) {
  return ceil_div(a, b) * b;
}

}  // namespace hearth
