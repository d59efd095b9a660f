#pragma once

#include "model/blocks/builder.h"

namespace hearth {

struct Family {
  std::string_view architecture;  // general.architecture
  void (*build)(Builder& model);
};

extern const Family kLlama, kMistral3, kGranite, kQwen2, kQwen3, kQwen3Moe, kQwen35, kQwen35Moe, kLfm2, kGemma4,
    kGptOss;

// Fails on an architecture that no family has.
const Family& family_of(std::string_view architecture);

Model build_model(const Metadata& metadata, TensorSource& tensors);

}  // namespace hearth
