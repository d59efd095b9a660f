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

void convert(Conversion& checkpoint) {
  Conversion::require(!checkpoint.config().flag("conv_bias", false), "conv_bias");
  checkpoint.rename("embedding_norm", "token_embd_norm");
  checkpoint.rename("operator_norm", "attn_norm");
  checkpoint.rename("ffn_norm", "ffn_norm");
  checkpoint.rename("self_attn.q_layernorm", "attn_q_norm");
  checkpoint.rename("self_attn.k_layernorm", "attn_k_norm");
  checkpoint.rename("self_attn.out_proj", "attn_output");
  checkpoint.rename("conv.in_proj", "shortconv.in_proj");
  checkpoint.rename("conv.conv", "shortconv.conv");
  checkpoint.rename("conv.out_proj", "shortconv.out_proj");
  checkpoint.rename("feed_forward.w1", "ffn_gate");
  checkpoint.rename("feed_forward.w3", "ffn_up");
  checkpoint.rename("feed_forward.w2", "ffn_down");

  checkpoint.copy_number("norm_eps", "attention.layer_norm_rms_epsilon");
  checkpoint.copy_count("conv_L_cache", "shortconv.l_cache");
  // config.json holds a width that has yet to be scaled and rounded.
  checkpoint.metadata().set_integer(checkpoint.key("feed_forward_length"),
                                    checkpoint.layer_tensor(0, "ffn_down.weight").columns);
  std::vector<int64_t> kv_heads(checkpoint.layers(), checkpoint.config_size("num_key_value_heads"));
  for (int layer = 0; layer < checkpoint.layers(); ++layer) {
    if (checkpoint.layer_tensor(layer, "shortconv.conv.weight")) kv_heads[layer] = 0;
  }
  checkpoint.metadata().set_integers(checkpoint.key("attention.head_count_kv"), std::move(kv_heads));
}

}  // namespace

const Family kLfm2{"lfm2", build, {"lfm2"}, convert};

}  // namespace hearth
