#pragma once

#include "device/cpu/operation.h"

namespace hearth::cpu {

// Cosines and sines for each row of a step. Layers that rotate alike share them, so they are computed once a step.
class Turns {
 public:
  Turns(const Rope& rope, Plan& plan);

  void update(const Context& context, std::span<const TokenRow> rows, int ahead) const;
  void rotate(const Context& context, int row, float* head) const;
  // For a position that need not be in the step.
  void rotate_to(const Context& context, int position, float* head) const;

 private:
  size_t stride() const { return 4 * pairs_ + 16; }
  float* of(const Context& context, size_t row) const { return context.tables.at<float>(offset_) + row * stride(); }
  void fill(int position, float* cosines) const;

  const Rope& rope_;
  int pairs_;
  size_t offset_ = 0;
};

}  // namespace hearth::cpu
