#include "model/blocks/blocks.h"
#include "model/families/families.h"

namespace hearth {
namespace {

// Files write 0 for a multiplier that does not apply.
float multiplier(const Builder& model, std::string_view key) {
  const float value = model.number(key, 0);
  return value == 0 ? 1 : value;
}

void build(Builder& model) {
  AttentionOptions options = read_attention_options(model, /*adjacent_pairs=*/true);
  if (const float scale = model.number("attention.scale", 0); scale != 0) options.scale = scale;
  if (model.count("rope.scaling.finetuned", 1) == 0) options.rope = {};  // how a file says "no positions"
  embed_tokens(model, multiplier(model, "embedding_scale"));
  decoder_layers(model, options, multiplier(model, "residual_scale"));
  output_head(model, "output_norm", {.scale = 1 / multiplier(model, "logit_scale")});
}

}  // namespace

const Family kGranite{"granite", build};

}  // namespace hearth
