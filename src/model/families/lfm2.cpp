#include "model/blocks/blocks.h"
#include "model/families/families.h"

namespace hearth {
namespace {

void build(Builder& model) {
  AttentionOptions options = read_attention_options(model);
  options.head_norms = true;
  embed_tokens(model);
  for (int layer = 0; layer < model.layers(); ++layer) {
    model.open(layer);
    const bool convolves = model.count("attention.head_count_kv") == 0;
    model.add_to_stream({.first = {convolves ? short_convolution(model) : attention(model, options).out}});
    model.add_to_stream({.first = {feed_forward(model, "ffn_norm")}});
  }
  output_head(model, "token_embd_norm");  // the final norm, despite its name
}

}  // namespace

const Family kLfm2{"lfm2", build};

}  // namespace hearth
