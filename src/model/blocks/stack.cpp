#include "model/blocks/blocks.h"

namespace hearth {

void embed_tokens(Builder& model, float scale) {
  const Tensor table = model.matrix("token_embd.weight", {model.width(), model.vocabulary()});
  model.stream = model.emit(Embed{table, scale}, model.width());
}

void output_head(Builder& model, std::string_view norm, Logits logits) {
  model.open(model.layers());
  const char* stem = model.has("output.weight") ? "output" : "token_embd";
  const Product head{model.affine(stem, {model.width(), model.vocabulary()})};
  logits.in = model.linear(model.stream, model.norm(norm, model.width()), {head})[0];
  model.add(logits);
}

void decoder_layers(Builder& model, const AttentionOptions& options, float residual_scale) {
  for (int layer = 0; layer < model.layers(); ++layer) {
    model.open(layer);
    model.add_to_stream({.first = {attention(model, options).out}, .branch_scale = residual_scale});
    model.add_to_stream({.first = {feed_forward(model, "ffn_norm")}, .branch_scale = residual_scale});
  }
}

}  // namespace hearth
