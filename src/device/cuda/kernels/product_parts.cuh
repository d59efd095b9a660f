#pragma once

#include "device/cuda/kernels/common.cuh"

// What comes before and after a matrix product, for generation and for prompts alike.
namespace hearth::cuda {

// By one warp; lane r gets the expert of rank r. The low 9 bits of a logit give way to the expert's number.
template <int PerLane>
HEARTH_DEVICE int rank_experts(const RouteArgs& args, const float* logits) {
  uint32_t keys[PerLane];  // the best is the smallest
#pragma unroll
  for (int i = 0; i < PerLane; ++i) {
    const int expert = 32 * i + lane_index();
    const uint32_t bits = ~ordered_bits(logits[lesser(expert, args.experts - 1)]);
    keys[i] = expert < args.experts ? (lesser(bits, 0xFFFFFC00) & ~511U) | expert : ~0U;
  }
  uint32_t floor = 0, mine = 0;
  for (int rank = 0; rank < args.used; ++rank) {
    uint32_t distance = ~0U;  // keys below the floor wrap around to large distances
#pragma unroll
    for (int i = 0; i < PerLane; ++i) distance = lesser(distance, keys[i] - floor);
    floor += warp_min(distance) + 1;
    if (rank == lane_index()) mine = floor - 1;
  }
  return static_cast<int>(mine & 511);
}

HEARTH_DEVICE int choose_expert(const RouteArgs& args, int row) {
  const float* logits = row_of<float>(args.logits, row);
  return args.experts <= 32    ? rank_experts<1>(args, logits)
         : args.experts <= 256 ? rank_experts<8>(args, logits)
                               : rank_experts<kMaxExperts / 32>(args, logits);
}

HEARTH_DEVICE float weigh_expert(const RouteArgs& args, int row, int expert) {
  const float logit = row_of<float>(args.logits, row)[expert];
  const float scale = args.scale != nullptr ? args.scale[expert] : 1.0F;
  const float best = shuffle(logit, 0);
  const float weight = lane_index() < args.used ? fast_exp(logit - best) : 0.0F;
  return fast_divide(weight, warp_sum(weight)) * scale;
}

HEARTH_DEVICE float activate(Activation activation, float gate, float up) {
  if (activation == Activation::silu) return silu(gate) * up;
  if (activation == Activation::gelu) {
    // (1 + tanh(y)) / 2 = sigmoid(2y)
    return gate * sigmoid(gate * fmaf(gate * gate, 0.0713548163F, 1.59576912F)) * up;
  }
  const float clamped = fminf(gate, 7.0F);
  return clamped * sigmoid(1.702F * clamped) * (fminf(fmaxf(up, -7.0F), 7.0F) + 1.0F);
}

HEARTH_DEVICE float bias_of(const float* bias, const ProductArgs& product, int expert, int output) {
  return bias != nullptr ? bias[expert * product.outputs + output] : 0.0F;
}

// `main` and `up` include their biases.
HEARTH_DEVICE float finish_output(const ProductArgs& product, int row, int output, float main, float up) {
  if (product.activation == Activation::none) return main;
  return activate(product.activation, main, product.paired ? up : row_of<float>(product.partner, row)[output]);
}

}  // namespace hearth::cuda
