#include <cmath>
#include <numbers>

#include "base/error.h"
#include "model/blocks/blocks.h"
#include "model/families/families.h"

namespace hearth {
namespace {

float root_of(int width) { return std::sqrt(static_cast<float>(width)); }

AttentionOptions attention_kind(int head_size, Rope rope, int window) {
  return {head_size, std::move(rope), /*scale=*/1.0F, window, /*head_norms=*/true, /*value_norm=*/true};
}

AttentionOptions global_attention(Builder& model) {
  const AttentionOptions common = read_attention_options(model);
  return attention_kind(common.head_size, common.rope, 0);
}

AttentionOptions sliding_attention(const Builder& model) {
  const int head_size = model.size("attention.key_length_swa");
  const RopeOptions rope{model.size("rope.dimension_count_swa", head_size), model.number("rope.freq_base_swa", 10000)};
  return attention_kind(head_size, make_rope(model, rope), model.size("attention.sliding_window"));
}

// `each` columns for every layer, from a table of their own and from the token's embedding.
Value per_layer_inputs(Builder& model, int each) {
  const int64_t all = int64_t{each} * model.layers();
  const Tensor table = model.matrix("per_layer_token_embd.weight", {all, model.vocabulary()});
  const Value looked_up = model.emit(Embed{table, root_of(each)}, all);
  const Value projected = model.project(model.stream, "per_layer_model_proj", looked_up.width);
  Norm norm = model.norm("per_layer_proj_norm", each);
  norm.epsilon *= static_cast<float>(model.width());  // the same as dividing its input by sqrt(width)
  return model.emit(
      Combine{.base = looked_up, .first = {projected}, .norm = norm, .out_scale = 1 / std::numbers::sqrt2_v<float>},
      all);
}

Combine per_layer_term(Builder& model, int each) {
  const Product gate{.main = model.affine("inp_gate", {model.width(), each}),
                     .activation = Activation::gelu,
                     .partner = model.layer_inputs.columns(model.layer() * each, each)};
  const Value gated = model.linear(model.stream, {}, {gate})[0];
  return {.first = {model.project(gated, "proj", model.width())}, .norm = model.norm("post_norm", model.width())};
}

// The dense MLP, and in some layers routed experts beside it.
Combine feed_forward_term(Builder& model) {
  const int width = model.width();
  Value router_logits;
  if (model.has("ffn_gate_inp.weight")) {
    Norm norm = model.weightless_norm(width);
    norm.weight = model.floats("ffn_gate_inp.scale", {width});
    for (float& weight : norm.weight) weight /= root_of(width);
    router_logits = model.linear(model.stream, norm, {expert_router(model)})[0];
  }
  const Value dense =
      gated_mlp(model, model.norm("ffn_norm", width), model.size("feed_forward_length"), Activation::gelu);
  Combine term{.first = {dense}, .norm = model.norm("post_ffw_norm", width)};
  if (router_logits) {
    term.first.norm = model.norm("post_ffw_norm_1", width);
    term.second = {routed_experts(model, model.norm("pre_ffw_norm_2", width), router_logits, Activation::gelu),
                   model.norm("post_ffw_norm_2", width)};
  }
  return term;
}

void build(Builder& model) {
  AttentionOptions global = global_attention(model);
  AttentionOptions sliding = sliding_attention(model);
  // The later layers read the last cache of their kind.
  const int own_caches = model.layers() - model.count("attention.shared_kv_layers", 0);
  model.set_last_stateful_layer(own_caches - 1);

  embed_tokens(model, root_of(model.width()));
  const int per_layer_width = model.count("embedding_length_per_layer_input", 0);
  if (per_layer_width != 0) model.layer_inputs = per_layer_inputs(model, per_layer_width);

  for (int layer = 0; layer < model.layers(); ++layer) {
    model.open(layer);
    const bool slides = model.count("attention.sliding_window_pattern") != 0;
    AttentionOptions& options = slides ? sliding : global;
    if (layer < own_caches) {
      options.shared_cache.reset();
      options.keys_as_values = !slides && !model.has("attn_v.weight");
    } else if (!options.shared_cache) {
      fail("layer {} shares keys and values, but no earlier layer of its kind has any", layer);
    }
    const AttentionBranch branch = attention(model, options);
    options.shared_cache = branch.cache;
    model.add_to_stream({.first = {branch.out}, .norm = model.norm("post_attention_norm", model.width())});

    Combine last = feed_forward_term(model);
    if (per_layer_width != 0) {
      model.add_to_stream(std::move(last));
      last = per_layer_term(model, per_layer_width);
    }
    if (model.has("layer_output_scale.weight")) last.out_scale = model.floats("layer_output_scale.weight", {1})[0];
    model.add_to_stream(std::move(last));
  }
  output_head(model, "output_norm", {.cap = model.number("final_logit_softcapping", 0)});
}

}  // namespace

const Family kGemma4{"gemma4", build};

}  // namespace hearth
