#pragma once

#include <array>

#include "model/blocks/builder.h"
#include "model/checkpoint/conversion.h"

namespace hearth {

struct Family {
  std::string_view architecture;  // general.architecture
  void (*build)(Builder& model);
  std::array<std::string_view, 2> model_types;  // model_type in a checkpoint's config.json
  void (*convert)(Conversion& checkpoint);
};

extern const Family kLlama, kMistral3, kGranite, kQwen2, kQwen3, kQwen3Moe, kQwen35, kQwen35Moe, kLfm2, kGemma4,
    kGptOss;

// These fail on a name that no family has.
const Family& family_of(std::string_view architecture);
const Family& family_of_model_type(std::string_view model_type);

Model build_model(const Metadata& metadata, TensorSource& tensors);

}  // namespace hearth
