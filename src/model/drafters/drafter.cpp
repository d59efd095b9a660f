#include "model/drafters/drafter.h"

#include <algorithm>

#include "base/error.h"
#include "model/drafters/trimmed_head.h"
#include "model/families/families.h"

namespace hearth {
namespace {

bool is_ordinary(const Metadata& metadata, size_t token) {
  const std::span<const int64_t> kinds = metadata.integers("tokenizer.ggml.token_type");
  return token < metadata.texts("tokenizer.ggml.tokens").size() && (token >= kinds.size() || kinds[token] == 1);
}

// Models of one line differ in their padding and in a few special tokens, which only costs some guesses.
void check_vocabularies(const Metadata& model, const Metadata& drafter) {
  const std::span<const std::string_view> own = drafter.texts("tokenizer.ggml.tokens");
  const std::span<const std::string_view> wanted = model.texts("tokenizer.ggml.tokens");
  if (own.empty() || wanted.empty()) return;
  for (size_t token = 0; token < std::min(own.size(), wanted.size()); ++token) {
    if (own[token] == wanted[token] || !is_ordinary(model, token) || !is_ordinary(drafter, token)) continue;
    fail("its vocabulary is another: token {} is {:?} in it and {:?} in the model", token, own[token], wanted[token]);
  }
  constexpr int kMostPadding = 1024;
  if (std::abs(std::ssize(own) - std::ssize(wanted)) > kMostPadding) {
    fail("its vocabulary has {} tokens, and the model's {}", own.size(), wanted.size());
  }
}

// A whole model drafts as one, unless it is as large as the model and so of use only for its MTP block.
bool is_small_model(const ModelFile& drafter, const ModelFile& file) {
  const std::string architecture(drafter.metadata.text("general.architecture"));
  if (family_of(architecture).build == nullptr || !drafter.find("blk.0.attn_norm.weight")) return false;
  const std::string width = architecture + ".embedding_length";
  return !holds_drafter(drafter) || drafter.metadata.integer(width) != file.metadata.integer(width, 0);
}

}  // namespace

bool holds_drafter(const ModelFile& file) {
  const std::string architecture(file.metadata.text("general.architecture"));
  return family_of(architecture).build_drafter != nullptr &&
         file.metadata.integer(architecture + ".nextn_predict_layers", 0) > 0;
}

Model with_drafter(Model model, const ModelFile& file, const ModelFile& drafter_file, const DrafterSettings& settings) {
  const std::string_view architecture = file.metadata.text("general.architecture");
  const Family& family = family_of(drafter_file.metadata.text("general.architecture"));
  if (&drafter_file != &file && is_small_model(drafter_file, file)) {
    check_vocabularies(file.metadata, drafter_file.metadata);
    Model companion = build_model(drafter_file);
    add_trimmed_head(companion, drafter_file.metadata, settings.vocabulary);
    model.companion = std::make_shared<Model>(std::move(companion));
    model.companion_gpu_layers = settings.gpu_layers;
    return model;
  }
  if (!holds_drafter(drafter_file)) fail("it has no MTP block");
  if (family.drafts_for != architecture) fail("it is made for {} models, not {}", family.drafts_for, architecture);
  check_vocabularies(file.metadata, drafter_file.metadata);
  FileTensors tensors(drafter_file);
  model = attach_drafter(std::move(model), drafter_file.metadata, tensors);
  add_trimmed_head(model, file.metadata, settings.vocabulary);
  return model;
}

}  // namespace hearth
