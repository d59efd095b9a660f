#include "model/blocks/blocks.h"
#include "model/families/families.h"

namespace hearth {
namespace {

void build(Builder& model) {
  embed_tokens(model);
  decoder_layers(model, read_attention_options(model));
  output_head(model);
}

void convert(Conversion& /*checkpoint*/) {}

}  // namespace

const Family kQwen2{"qwen2", build, {"qwen2"}, convert};

}  // namespace hearth
