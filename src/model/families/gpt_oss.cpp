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

void convert(Conversion& checkpoint) {
  Conversion::require(checkpoint.config().number("swiglu_limit", 7) == 7, "a swiglu_limit other than 7");
  const std::span<const std::string_view> types = checkpoint.config().texts("layer_types");
  for (size_t layer = 0; layer < types.size(); ++layer) {
    Conversion::require((types[layer] == "sliding_attention") == (layer % 2 == 0), "windows other than on even layers");
  }
  checkpoint.copy_count("sliding_window", "attention.sliding_window");
  checkpoint.copy_count("intermediate_size", "expert_feed_forward_length");
  checkpoint.rename("ffn_norm", "post_attention_norm");
  checkpoint.rename("self_attn.sinks", "attn_sinks.weight");
  checkpoint.rename("mlp.router", "ffn_gate_inp");
  checkpoint.rename("mlp.experts.down_proj_bias", "ffn_down_exps.bias");

  // Experts that are not in MXFP4 are stored with their inputs as rows. Gate and up alternate.
  for (const char* name : {"ffn_gate_up_exps.weight", "ffn_down_exps.weight"}) {
    checkpoint.change(
        name, [](const Tensor& tensor) { return tensor.type == WeightType::MXFP4 ? tensor : transposed(tensor); });
  }
  const auto every_other = [](int first) { return [first](int64_t i) { return 2 * i + first; }; };
  checkpoint.split("ffn_gate_up_exps.weight", "ffn_gate_exps.weight", "ffn_up_exps.weight",
                   [&](const Tensor& both, int part) { return pick_rows(both, both.rows / 2, every_other(part)); });
  checkpoint.split(
      "mlp.experts.gate_up_proj_bias", "ffn_gate_exps.bias", "ffn_up_exps.bias",
      [&](const Tensor& both, int part) { return pick_columns(both, both.columns / 2, every_other(part)); });
}

}  // namespace

const Family kGptOss{"gpt-oss", build, {"gpt_oss"}, convert};

}  // namespace hearth
