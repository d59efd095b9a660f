#include "model/blocks/blocks.h"
#include "model/families/families.h"

namespace hearth {
namespace {

void build(Builder& model) {
  AttentionOptions options = read_attention_options(model);
  options.head_norms = true;
  embed_tokens(model);
  decoder_layers(model, options);
  output_head(model);
}

void convert(Conversion& checkpoint) {
  const Metadata& config = checkpoint.config();
  if (config.text("model_type") != "qwen3_moe") return;
  Conversion::require(config.flag("norm_topk_prob", false), "expert weights that do not add up to 1");
  Conversion::require(!config.has("mlp_only_layers") && config.integer("decoder_sparse_step", 1) == 1,
                      "layers without experts");
}

}  // namespace

const Family kQwen3{"qwen3", build, {"qwen3"}, convert};
const Family kQwen3Moe{"qwen3moe", build, {"qwen3_moe"}, convert};

}  // namespace hearth
