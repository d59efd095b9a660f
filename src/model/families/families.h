#pragma once

#include <array>

#include "model/blocks/draft_builder.h"
#include "model/checkpoint/conversion.h"

namespace hearth {

struct Family {
  std::string_view architecture;                // general.architecture
  void (*build)(Builder& model);                // null for one that only drafts
  std::array<std::string_view, 2> model_types;  // model_type in a checkpoint's config.json
  void (*convert)(Conversion& checkpoint);
  // For a file with nextn_predict_layers, and the architecture of the model that it drafts for.
  void (*build_drafter)(DraftBuilder& model) = nullptr;
  std::string_view drafts_for;
};

extern const Family kLlama, kMistral3, kGranite, kQwen2, kQwen3, kQwen3Moe, kQwen35, kQwen35Moe, kLfm2, kGemma4,
    kGemma4Assistant, kGptOss;

// These fail on a name that no family has.
const Family& family_of(std::string_view architecture);
const Family& family_of_model_type(std::string_view model_type);

Model build_model(const Metadata& metadata, TensorSource& tensors);
Model attach_drafter(Model target, const Metadata& metadata, TensorSource& tensors);

}  // namespace hearth
