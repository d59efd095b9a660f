#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "device/cpu/kernels/products.h"
#include "device/step.h"

// The single-threaded SIMD routines, as one table for each instruction set.
//
// A routine does the same arithmetic for a token whatever other tokens it is given.
namespace hearth::cpu {

struct AttentionKernels;

// A panel's worth of one head's state columns, over consecutive tokens.
struct DeltaStrip {
  float* state = nullptr;  // [head_size][panel]
  int head_size = 0;
  int columns = 0;
  int tokens = 0;
  const float *q = nullptr, *k = nullptr, *v = nullptr;  // [tokens][head_size]; v from the strip's first column
  const float* rates = nullptr;                          // [tokens][decay, learning]
  float* out = nullptr;
  size_t out_stride = 0;
};

struct Kernels {
  std::string name;
  int panel = 0;
  int tile_tokens = 0;
  std::array<ProductKernels, 64> products;  // by WeightType

  const ProductKernels& of(WeightType type) const { return products.at(static_cast<size_t>(type)); }
  void (*write_records)(const InputFormat&, const float* x, int columns, uint8_t* record, size_t slab_stride) = nullptr;
  void (*finish_panel)(const Epilogue&) = nullptr;

  // Over `count` floats. `out` may be one of the inputs.
  float (*sum_of_squares)(const float* x, int count) = nullptr;
  void (*normalise)(const Norm&, const float* x, int count, float* out) = nullptr;
  void (*scale)(const float* x, float factor, int count, float* out) = nullptr;
  void (*multiply)(const float* x, const float* y, int count, float* out) = nullptr;
  // (x + y * y_scale) * scale
  void (*add_scaled)(const float* x, const float* y, float y_scale, float scale, int count, float* out) = nullptr;
  // x * sigmoid(gate)
  void (*gate)(const float* x, const float* gate, int count, float* out) = nullptr;
  // cap * tanh(x * scale / cap)
  void (*soft_cap)(const float* x, float scale, float cap, int count, float* out) = nullptr;

  const AttentionKernels* attention = nullptr;

  // out = sum over taps of window[tap] * weights[tap], whose rows are `count` and `stride` floats apart.
  void (*convolve)(const float* window, const float* weights, size_t stride, int taps, int count, float* out) = nullptr;
  void (*delta_rule)(const DeltaStrip&) = nullptr;

  // For the ceilings: reads memory; runs multiply-adds in registers and returns how many.
  uint32_t (*read_through)(const uint8_t* bytes, size_t count, int streams, int prefetch_bytes) = nullptr;
  int64_t (*multiply_add)(int rounds) = nullptr;
};

// For one of cpu_instruction_sets(), or the best if the name is empty.
const Kernels& kernels_for(const std::string& instruction_set);

}  // namespace hearth::cpu
