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

}  // namespace

const Family kQwen3{"qwen3", build};
const Family kQwen3Moe{"qwen3moe", build};

}  // namespace hearth
