#include "model/blocks/blocks.h"
#include "model/families/families.h"

namespace hearth {
namespace {

void build(Builder& model) {
  AttentionOptions options = read_attention_options(model, /*adjacent_pairs=*/true);
  options.temperature = model.number("attention.temperature_scale", 0);
  options.temperature_span = model.size("rope.scaling.original_context_length", model.size("context_length"));
  embed_tokens(model);
  decoder_layers(model, options);
  output_head(model);
}

}  // namespace

const Family kMistral3{"mistral3", build};

}  // namespace hearth
