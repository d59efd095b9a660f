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

void convert(Conversion& checkpoint) {
  Conversion::require(!checkpoint.config().has("sliding_window"), "a sliding_window");
  checkpoint.make_rotated_pairs_adjacent();
  checkpoint.copy_number("rope_parameters.llama_4_scaling_beta", "attention.temperature_scale");
}

}  // namespace

const Family kMistral3{"mistral3", build, {"ministral3"}, convert};

}  // namespace hearth
