#pragma once

#include <cstdint>
#include <vector>

// What operations apply to rows, apart from the operations so that kernels need not know those.
namespace hearth {

// x / sqrt(mean(x^2) + epsilon) * weight, over each run of `width` columns. Width 0: no norm. No weight: ones.
struct Norm {
  int width = 0;
  float epsilon = 0;
  std::vector<float> weight;  // [width]

  explicit operator bool() const { return width != 0; }
};

// How a gate g and its partner u give one number.
enum class Activation : uint8_t {
  none,
  silu,          // silu(g) * u
  gelu,          // gelu(g) * u, in the tanh form
  clamped_silu,  // g' * sigmoid(1.702 g') * (clamp(u, -7, 7) + 1), with g' = min(g, 7)
};

}  // namespace hearth
