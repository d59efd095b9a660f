#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "model/blocks/blocks.h"
#include "model/drafters/mtp_layout.h"
#include "model/families/families.h"

namespace hearth {
namespace {

bool is_recurrent(const Builder& model) {
  const bool by_interval = (model.layer() + 1) % model.size("full_attention_interval", 4) != 0;
  return model.count("attention.recurrent_layers", by_interval) != 0;
}

// Routed experts beside a shared one, which has a gate of its own.
Combine experts_with_shared(Builder& model) {
  const Norm norm = model.norm("post_attention_norm", model.width());
  const Product shared_gate{model.affine("ffn_gate_inp_shexp", {model.width()})};
  const std::vector<Value> gates = model.linear(model.stream, norm, {expert_router(model), shared_gate});
  const int width = model.size("expert_shared_feed_forward_length");
  const Value shared = gated_mlp(model, norm, width, Activation::silu, "_shexp");
  const Value routed = routed_experts(model, norm, gates[0], Activation::silu);
  return {.first = {.value = shared, .gate = gates[1]}, .second = {routed}};
}

AttentionOptions gated_attention(Builder& model) {
  // For text, the three positions of rope.dimension_sections are equal, which leaves plain partial RoPE.
  AttentionOptions options = read_attention_options(model);
  options.head_norms = true;
  options.gated = true;
  return options;
}

void add_layer(Builder& model, Value mixed) {
  model.add_to_stream({.first = {mixed}});
  model.add_to_stream(model.count("expert_count", 0) != 0
                          ? experts_with_shared(model)
                          : Combine{.first = {feed_forward(model, "post_attention_norm")}});
}

void build(Builder& model) {
  const AttentionOptions options = gated_attention(model);
  embed_tokens(model);
  for (int layer = 0; layer < model.layers(); ++layer) {
    model.open(layer);
    add_layer(model, is_recurrent(model) ? gated_delta_net(model) : attention(model, options).out);
  }
  output_head(model);
}

// One more layer, whose input is a token and the hidden state of the token before. For the model's own tokens only its
// keys and values are needed.
void build_mtp(DraftBuilder& model) {
  const int width = model.width();
  const Linear& head = model.target_head();
  if (width != head.in.width) fail("it is made for a model of width {}, not {}", width, head.in.width);
  AttentionOptions options = gated_attention(model);
  model.open(std::max(0, model.layers() - model.size("nextn_predict_layers")));
  const TensorShape table_shape{width, model.vocabulary()};
  const bool has_table = model.has("nextn.embed_tokens.weight");
  const Embed embedding =
      has_table ? Embed{model.matrix("nextn.embed_tokens.weight", table_shape)} : model.target_embedding();
  const auto start_stream = [&](Value embedded, Value hidden) {
    model.stream = model.project_both("nextn.eh_proj", embedded, model.norm("nextn.enorm", width), hidden,
                                      model.norm("nextn.hnorm", width));
  };

  const Value earlier = model.emit(Carry{model.target_states(Rows::all)}, width);
  start_stream(has_table ? model.emit(embedding, width) : embedding.out, earlier);
  options.cache_only = true;
  options.own_cache = attention(model, options).cache;

  model.start_draft_step(/*stands_still=*/false);
  const Value embedded = model.emit(embedding, width);
  start_stream(embedded, model.emit(Carry{}, width));
  options.cache_only = false;
  add_layer(model, attention(model, options).out);
  const bool has_norm = model.has("nextn.shared_head_norm.weight");
  const Value hidden = model.normed(model.stream, has_norm ? model.norm("nextn.shared_head_norm", width) : head.norm);
  model.add(Carry{hidden});
  const bool has_head = model.has("nextn.shared_head_head.weight");
  model.logits(hidden, has_head ? model.affine("nextn.shared_head_head", table_shape) : head.products[0].main);
}

// A checkpoint keeps the value heads of one key head together; GGUF deals them out in turn.
void reorder_value_heads(Conversion& checkpoint, int64_t key_heads, int64_t value_heads, int64_t head_size) {
  const auto heads_from = [=](int64_t start, int64_t size) -> Order {
    return [=](int64_t place) {
      if (place < start) return place;
      const int64_t head = (place - start) / size;
      return start + (head % key_heads * (value_heads / key_heads) + head / key_heads) * size + (place - start) % size;
    };
  };
  const auto reorder = [&](std::initializer_list<const char*> stems, const Order& order) {
    for (const char* stem : stems) {
      checkpoint.change(stem, [&](const Tensor& tensor) { return reorder_outputs(tensor, order); });
    }
  };
  reorder({"attn_qkv", "ssm_conv1d"}, heads_from(2 * key_heads * head_size, head_size));
  reorder({"attn_gate"}, heads_from(0, head_size));
  reorder({"ssm_alpha", "ssm_beta", "ssm_a", "ssm_dt"}, heads_from(0, 1));
  checkpoint.change(
      "ssm_out", [&](const Tensor& tensor) { return pick_columns(tensor, tensor.columns, heads_from(0, head_size)); });
}

void convert_delta_layers(Conversion& checkpoint) {
  checkpoint.rename("linear_attn.in_proj_qkv", "attn_qkv");
  checkpoint.rename("linear_attn.in_proj_z", "attn_gate");
  checkpoint.rename("linear_attn.in_proj_a", "ssm_alpha");
  checkpoint.rename("linear_attn.in_proj_b", "ssm_beta");
  checkpoint.rename("linear_attn.conv1d", "ssm_conv1d");
  checkpoint.rename("linear_attn.A_log", "ssm_a");
  checkpoint.rename("linear_attn.dt_bias", "ssm_dt.bias");
  checkpoint.rename("linear_attn.norm", "ssm_norm");
  checkpoint.rename("linear_attn.out_proj", "ssm_out");
  checkpoint.change("ssm_a",
                    [](const Tensor& tensor) { return map_floats(tensor, [](float log) { return -std::exp(log); }); });

  const int64_t key_heads = checkpoint.config_size("linear_num_key_heads");
  const int64_t value_heads = checkpoint.config_size("linear_num_value_heads");
  const int64_t head_size = checkpoint.config_size("linear_key_head_dim");
  Conversion::require(head_size == checkpoint.config_size("linear_value_head_dim"), "key and value heads of two sizes");
  if (value_heads != key_heads) reorder_value_heads(checkpoint, key_heads, value_heads, head_size);
  checkpoint.copy_count("linear_num_key_heads", "ssm.group_count");
  checkpoint.copy_count("linear_num_value_heads", "ssm.time_step_rank");
  checkpoint.copy_count("linear_key_head_dim", "ssm.state_size");
  checkpoint.copy_count("linear_conv_kernel_dim", "ssm.conv_kernel");
  checkpoint.metadata().set_integer(checkpoint.key("ssm.inner_size"), value_heads * head_size);

  std::vector<int64_t> recurrent(checkpoint.layers());
  for (int layer = 0; layer < checkpoint.layers(); ++layer)
    recurrent[layer] = checkpoint.layer_tensor(layer, "ssm_a") ? 1 : 0;
  checkpoint.metadata().set_integer(checkpoint.key("full_attention_interval"),
                                    std::ranges::find(recurrent, 0) - recurrent.begin() + 1);
  checkpoint.metadata().set_integers(checkpoint.key("attention.recurrent_layers"), std::move(recurrent),
                                     ValueType::boolean);
}

void convert(Conversion& checkpoint) {
  convert_delta_layers(checkpoint);
  checkpoint.rename("ffn_norm", "post_attention_norm");
  checkpoint.rename("mlp.shared_expert_gate", "ffn_gate_inp_shexp");
  checkpoint.rename("mlp.shared_expert.gate_proj", "ffn_gate_shexp");
  checkpoint.rename("mlp.shared_expert.up_proj", "ffn_up_shexp");
  checkpoint.rename("mlp.shared_expert.down_proj", "ffn_down_shexp");
  checkpoint.copy_count("shared_expert_intermediate_size", "expert_shared_feed_forward_length");
  // The checkpoint multiplies by 1 + w in every norm but ssm_norm.
  for (const char* norm : {"attn_norm", "attn_q_norm", "attn_k_norm", "post_attention_norm", "output_norm",
                           "nextn.enorm", "nextn.hnorm", "nextn.shared_head_norm"}) {
    checkpoint.change(norm, [](const Tensor& tensor) { return map_floats(tensor, [](float w) { return 1 + w; }); });
  }
  if (checkpoint.layer_tensor(checkpoint.layers(), "nextn.eh_proj.weight")) count_mtp_layer(checkpoint.metadata());
  const std::span<const int64_t> given = checkpoint.config().integers("rope_parameters.mrope_section");
  std::vector<int64_t> sections =
      given.empty() ? std::vector<int64_t>{11, 11, 10} : std::vector(given.begin(), given.end());
  sections.resize(4);
  checkpoint.metadata().set_integers(checkpoint.key("rope.dimension_sections"), std::move(sections));
}

}  // namespace

const Family kQwen35{"qwen35", build, {"qwen3_5", "qwen3_5_text"}, convert, build_mtp, "qwen35"};
const Family kQwen35Moe{"qwen35moe", build, {"qwen3_5_moe", "qwen3_5_moe_text"}, convert, build_mtp, "qwen35moe"};

}  // namespace hearth
