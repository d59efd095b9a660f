#include "model/blocks/blocks.h"
#include "model/families/families.h"

namespace hearth {
namespace {

void build(Builder& model) {
  embed_tokens(model);
  decoder_layers(model, read_attention_options(model, /*adjacent_pairs=*/true));
  output_head(model);
}

void convert(Conversion& checkpoint) {
  checkpoint.make_rotated_pairs_adjacent();
  // The first Mistral has a window. This architecture has none, so the two agree only that far.
  checkpoint.copy_count("sliding_window", "context_length");
}

}  // namespace

const Family kLlama{"llama", build, {"llama", "mistral"}, convert};

}  // namespace hearth
