#include "model/families/families.h"

#include <array>

#include "base/error.h"

namespace hearth {

const Family& family_of(std::string_view architecture) {
  static constexpr std::array kFamilies{&kGemma4, &kGptOss, &kGranite,  &kLfm2,   &kLlama,    &kMistral3,
                                        &kQwen2,  &kQwen3,  &kQwen3Moe, &kQwen35, &kQwen35Moe};
  std::string known;
  for (const Family* family : kFamilies) {
    if (family->architecture == architecture) return *family;
    known.append(known.empty() ? "" : ", ").append(family->architecture);
  }
  fail("unknown model architecture '{}'; Hearth runs {}", architecture, known);
}

Model build_model(const Metadata& metadata, TensorSource& tensors) {
  const Family& family = family_of(metadata.text("general.architecture"));
  Builder builder(metadata, tensors);
  family.build(builder);
  return std::move(builder).finish();
}

}  // namespace hearth
