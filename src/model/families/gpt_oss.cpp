#include "model/blocks/blocks.h"
#include "model/families/families.h"

namespace hearth {
namespace {

void build(Builder& model) {
  AttentionOptions options = read_attention_options(model);
  options.sinks = true;
  embed_tokens(model);
  for (int layer = 0; layer < model.layers(); ++layer) {
    model.open(layer);
    options.window = layer % 2 == 0 ? model.size("attention.sliding_window") : 0;
    model.add_to_stream({.first = {attention(model, options).out}});
    model.add_to_stream({.first = {feed_forward(model, "post_attention_norm", Activation::clamped_silu)}});
  }
  output_head(model);
}

}  // namespace

const Family kGptOss{"gpt-oss", build};

}  // namespace hearth
