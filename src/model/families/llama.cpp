#include "model/blocks/blocks.h"
#include "model/families/families.h"

namespace hearth {
namespace {

void build(Builder& model) {
  embed_tokens(model);
  decoder_layers(model, read_attention_options(model, /*adjacent_pairs=*/true));
  output_head(model);
}

}  // namespace

const Family kLlama{"llama", build};

}  // namespace hearth
