#include "model/blocks/blocks.h"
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

void build(Builder& model) {
  // For text, the three positions of rope.dimension_sections are equal, which leaves plain partial RoPE.
  AttentionOptions options = read_attention_options(model);
  options.head_norms = true;
  options.gated = true;
  const bool has_experts = model.count("expert_count", 0) != 0;
  embed_tokens(model);
  for (int layer = 0; layer < model.layers(); ++layer) {
    model.open(layer);
    model.add_to_stream({.first = {is_recurrent(model) ? gated_delta_net(model) : attention(model, options).out}});
    model.add_to_stream(has_experts ? experts_with_shared(model)
                                    : Combine{.first = {feed_forward(model, "post_attention_norm")}});
  }
  output_head(model);
}

}  // namespace

const Family kQwen35{"qwen35", build};
const Family kQwen35Moe{"qwen35moe", build};

}  // namespace hearth
