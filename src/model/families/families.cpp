#include "model/families/families.h"

#include <algorithm>

#include "base/error.h"

namespace hearth {
namespace {

constexpr std::array kFamilies{&kGemma4,   &kGemma4Assistant, &kGptOss, &kGranite,  &kLfm2,   &kLlama,
                               &kMistral3, &kQwen2,           &kQwen3,  &kQwen3Moe, &kQwen35, &kQwen35Moe};

[[noreturn]] void fail_unknown(std::string_view name) {
  std::string known;
  for (const Family* family : kFamilies) {
    if (family->build != nullptr) known.append(known.empty() ? "" : ", ").append(family->architecture);
  }
  fail("unknown model architecture '{}'; Hearth runs {}", name, known);
}

}  // namespace

const Family& family_of(std::string_view architecture) {
  for (const Family* family : kFamilies) {
    if (family->architecture == architecture) return *family;
  }
  fail_unknown(architecture);
}

const Family& family_of_model_type(std::string_view model_type) {
  for (const Family* family : kFamilies) {
    if (!model_type.empty() && std::ranges::count(family->model_types, model_type) != 0) return *family;
  }
  fail_unknown(model_type);
}

Model build_model(const Metadata& metadata, TensorSource& tensors) {
  const Family& family = family_of(metadata.text("general.architecture"));
  if (family.build == nullptr)
    fail("this file only drafts for a {} model: name it with -md, and the model with -m", family.drafts_for);
  Builder builder(metadata, tensors);
  family.build(builder);
  return std::move(builder).finish();
}

Model attach_drafter(Model target, const Metadata& metadata, TensorSource& tensors) {
  DraftBuilder builder(metadata, tensors, std::move(target));
  family_of(metadata.text("general.architecture")).build_drafter(builder);
  return std::move(builder).finish();
}

}  // namespace hearth
