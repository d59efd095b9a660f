#include "model/blocks/blocks.h"
#include "model/families/families.h"

namespace hearth {
namespace {

// Files write 0 for a multiplier that does not apply.
float multiplier(const Builder& model, std::string_view key) {
  const float value = model.number(key, 0);
  return value == 0 ? 1 : value;
}

void build(Builder& model) {
  AttentionOptions options = read_attention_options(model, /*adjacent_pairs=*/true);
  if (const float scale = model.number("attention.scale", 0); scale != 0) options.scale = scale;
  if (model.count("rope.scaling.finetuned", 1) == 0) options.rope = {};  // how a file says "no positions"
  embed_tokens(model, multiplier(model, "embedding_scale"));
  decoder_layers(model, options, multiplier(model, "residual_scale"));
  output_head(model, "output_norm", {.scale = 1 / multiplier(model, "logit_scale")});
}

void convert(Conversion& checkpoint) {
  checkpoint.make_rotated_pairs_adjacent();
  checkpoint.copy_number("attention_multiplier", "attention.scale");
  checkpoint.copy_number("embedding_multiplier", "embedding_scale");
  checkpoint.copy_number("residual_multiplier", "residual_scale");
  checkpoint.copy_number("logits_scaling", "logit_scale");

  // The dense Granite 4.0 models call themselves hybrids, and their MLP a shared expert.
  const Metadata& config = checkpoint.config();
  if (config.text("model_type") != "granitemoehybrid") return;
  Conversion::require(config.integer("num_local_experts", 0) == 0, "Granite with experts");
  for (const std::string_view type : config.texts("layer_types")) {
    Conversion::require(type == "attention" || type == "full_attention", "Mamba layers");
  }
  checkpoint.copy_count("shared_intermediate_size", "feed_forward_length");
  checkpoint.metadata().set_flag(checkpoint.key("rope.scaling.finetuned"),
                                 config.text("position_embedding_type", "") == "rope");
  checkpoint.rename("shared_mlp.output_linear", "ffn_down");
  checkpoint.split("shared_mlp.input_linear", "ffn_gate.weight", "ffn_up.weight",
                   [](const Tensor& both, int part) { return slice_rows(both, part * both.rows / 2, both.rows / 2); });
}

}  // namespace

const Family kGranite{"granite", build, {"granite", "granitemoehybrid"}, convert};

}  // namespace hearth
