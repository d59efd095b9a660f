#pragma once

#include <cstdint>

#include "base/portable.h"

namespace hearth::cuda {

// A few registers that one instruction loads or stores.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];

  HEARTH_PORTABLE T& operator[](int i) { return at[i]; }
  HEARTH_PORTABLE const T& operator[](int i) const { return at[i]; }
};

template <int N>
using Words = Pack<uint32_t, N>;
using Floats = Pack<float, 4>;

// Two f16, the first in the low half.
using Halves = uint32_t;

}  // namespace hearth::cuda
