#pragma once

#include <set>

#include "model/blocks/builder.h"

namespace hearth {

// The weight types of a random model's matrices.
struct TypeMix {
  enum class Recipe : uint8_t { uniform, q4_k_m, ud_q4_k_m };

  Recipe recipe = Recipe::q4_k_m;
  WeightType uniform_type = WeightType::F32;
};

// Makes each tensor that a family asks for, and adds it to `file`, whose metadata must be complete.
class RandomSource final : public TensorSource {
 public:
  // `optional_tensors` names, without "blk.N.", those that a family may do without and this model has.
  RandomSource(ModelFile& file, std::set<std::string, std::less<>> optional_tensors, TypeMix mix, uint64_t seed);

  bool has(const std::string& name) const override;
  Tensor get(const std::string& name, TensorShape shape) override;

 private:
  WeightType mixed_type(const std::string& name) const;
  Tensor small_tensor(const std::string& name, TensorShape shape) const;

  ModelFile& file_;
  std::set<std::string, std::less<>> optional_tensors_;
  TypeMix mix_;
  uint64_t seed_;
  std::string architecture_;
};

}  // namespace hearth
