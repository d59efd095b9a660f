#pragma once

#include "device/step.h"
#include "model/model.h"

// A head is much of what a drafter reads, and most of its rows are for rare tokens.
namespace hearth {

// Gives a model that ends in a head a second one, for about `size` of the file's tokens. 0: does nothing.
void add_trimmed_head(Model& model, const Metadata& metadata, int size);

// Watches each sequence's text, to choose between a model's two heads.
class HeadChooser {
 public:
  HeadChooser(const Program& program, int sequences);

  void watch(const Step& step);
  // Whether a sequence of the step has lately used too many tokens that the trimmed head lacks.
  bool wants_whole_vocabulary(const Step& step) const;

 private:
  std::vector<int32_t> columns_;  // empty if there is one head
  std::vector<float> lacking_;    // by sequence: their recent share
};

}  // namespace hearth
