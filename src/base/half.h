#pragma once

#include <cstdint>
#include <cstring>

#include "base/portable.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

// 16-bit floats, held as their bits. Narrowing rounds to nearest, ties to even.
namespace hearth {

HEARTH_PORTABLE float float_from_bits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

HEARTH_PORTABLE uint32_t bits_of_float(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

HEARTH_PORTABLE float f16_to_float(uint16_t half) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(half));
#else
  const uint32_t sign = (half & 0x8000U) << 16;
  const uint32_t magnitude = half & 0x7FFFU;
  if (magnitude < 0x400) return float_from_bits(sign | bits_of_float(static_cast<float>(magnitude) * 0x1p-24F));
  const uint32_t rebias = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  return float_from_bits(sign | ((magnitude << 13) + (rebias << 23)));
#endif
}

HEARTH_PORTABLE uint16_t float_to_f16(float value) {
#ifdef __CUDA_ARCH__
  return __half_as_ushort(__float2half_rn(value));
#else
  const uint32_t sign = (bits_of_float(value) >> 16) & 0x8000;
  const uint32_t magnitude = bits_of_float(value) & 0x7FFFFFFF;
  if (magnitude > 0x7F800000) return sign | 0x7E00;
  if (magnitude >= bits_of_float(65520.0F)) return sign | 0x7C00;
  // Floats next to 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
  if (magnitude < bits_of_float(0x1p-14F)) return sign | (bits_of_float(float_from_bits(magnitude) + 0.5F) & 0x7FF);
  return sign | ((magnitude - ((127U - 15) << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13);
#endif
}

HEARTH_PORTABLE float bf16_to_float(uint16_t half) { return float_from_bits(uint32_t{half} << 16); }

HEARTH_PORTABLE uint16_t float_to_bf16(float value) {
  const uint32_t bits = bits_of_float(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return (bits >> 16) | 0x40;
  return (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
}

}  // namespace hearth
