#pragma once

#include "model/blocks/builder.h"

namespace hearth {

// Adds a drafter to a finished model, its target. First come the operations that follow the target's own in every step,
// and then those of a draft step. Keys and tensors are the drafter's, and layers() counts all of its file's blocks.
class DraftBuilder : public Builder {
 public:
  DraftBuilder(const Metadata& metadata, TensorSource& tensors, Model target);

  const Embed& target_embedding() const { return embedding_; }
  const Linear& target_head() const { return head_; }
  // The target's last cache of that kind.
  int target_cache(bool slides, int head_size) const;

  // The target's states after its final norm, for the outputs or for all tokens. Call it first, and once.
  Value target_states(Rows rows);

  void start_draft_step(bool stands_still);

  Value normed(Value in, Norm norm);
  // stem.weight times [norm(left); norm(right)], as two products.
  Value project_both(std::string_view stem, Value left, Norm left_norm, Value right, Norm right_norm);
  // Ends the program.
  void logits(Value in, Affine head);

  Model finish() &&;

 private:
  size_t target_ops_;
  Embed embedding_;
  Linear head_;
};

}  // namespace hearth
