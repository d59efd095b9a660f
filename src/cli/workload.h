#pragma once

#include <vector>

#include "device/program.h"

namespace hearth {

// The least that a device must do for a model, against which a measured speed is judged.
class Workload {
 public:
  explicit Workload(const Program& program);

  // Stored weights, recurrent state, keys and values that are read to generate `count` tokens after `depth` others.
  double generation_bytes(int depth, int count) const;

  // Multiplications and additions with weights, for a prompt of which only the last token gets logits.
  double prompt_operations(int count) const { return operations_for_all_ * count + operations_for_outputs_; }

 private:
  void add_product(const Affine& affine, int matrices, Rows rows);

  double fixed_bytes_ = 0;
  double operations_for_all_ = 0;
  double operations_for_outputs_ = 0;
  std::vector<KvCache> caches_read_;
};

}  // namespace hearth
