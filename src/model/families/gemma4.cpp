#include <algorithm>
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

void add_layer(Builder& model, Value attended, int per_layer_width) {
  model.add_to_stream({.first = {attended}, .norm = model.norm("post_attention_norm", model.width())});
  Combine last = feed_forward_term(model);
  if (per_layer_width != 0) {
    model.add_to_stream(std::move(last));
    last = per_layer_term(model, per_layer_width);
  }
  if (model.has("layer_output_scale.weight")) last.out_scale = model.floats("layer_output_scale.weight", {1})[0];
  model.add_to_stream(std::move(last));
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
    add_layer(model, branch.out, per_layer_width);
  }
  output_head(model, "output_norm", {.cap = model.number("final_logit_softcapping", 0)});
}

// A few narrow layers without keys of their own, which read the target's. Every draft of a round stands where the
// target's next token will, and sees the keys before that.
void build_assistant(DraftBuilder& model) {
  const int outer = model.target_head().in.width;
  if (const int made_for = model.size("embedding_length_out"); made_for != outer) {
    fail("it is made for a model of width {}, not {}", made_for, outer);
  }
  AttentionOptions global = global_attention(model);
  AttentionOptions sliding = sliding_attention(model);
  model.add(Carry{model.target_states(Rows::outputs)});

  model.start_draft_step(/*stands_still=*/true);
  const Value embedded = model.emit(model.target_embedding(), outer);
  model.stream = model.project_both("nextn.pre_projection", embedded, {}, model.emit(Carry{}, outer), {});
  for (int layer = 0; layer < model.layers(); ++layer) {
    model.open(layer);
    const bool slides = model.count("attention.sliding_window_pattern") != 0;
    AttentionOptions& options = slides ? sliding : global;
    options.shared_cache = model.target_cache(slides, options.head_size);
    options.ahead = 1;
    add_layer(model, attention(model, options).out, 0);
  }
  model.open(model.layers());
  const Value hidden = model.normed(model.stream, model.norm("output_norm", model.width()));
  model.add(Carry{model.project(hidden, "nextn.post_projection", outer)});
  model.logits(hidden, model.affine("token_embd", {model.width(), model.vocabulary()}));
}

constexpr std::pair<std::string_view, std::string_view> kCheckpointNames[] = {
    {"embed_tokens_per_layer", "per_layer_token_embd"},
    {"per_layer_model_projection", "per_layer_model_proj"},
    {"per_layer_projection_norm", "per_layer_proj_norm"},
    {"ffn_norm", "post_attention_norm"},
    {"pre_feedforward_layernorm", "ffn_norm"},
    {"post_feedforward_layernorm", "post_ffw_norm"},
    {"post_feedforward_layernorm_1", "post_ffw_norm_1"},
    {"pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
    {"post_feedforward_layernorm_2", "post_ffw_norm_2"},
    {"router.proj", "ffn_gate_inp"},
    {"router.scale", "ffn_gate_inp.scale"},
    {"router.per_expert_scale", "ffn_down_exps.scale"},
    {"per_layer_input_gate", "inp_gate"},
    {"per_layer_projection", "proj"},
    {"post_per_layer_input_norm", "post_norm"},
    {"layer_scalar", "layer_output_scale.weight"},
};

// Versions of transformers spell each layer's sizes in several ways, so they are taken from its tensors.
void convert_layer_sizes(Conversion& checkpoint) {
  const std::span<const std::string_view> types = checkpoint.config().texts("layer_types");
  if (std::ssize(types) != checkpoint.layers()) fail("layer_types must have an entry for each layer");
  std::vector<int64_t> pattern, kv_heads, widths;
  std::array<int64_t, 2> kv_heads_of_kind{};  // stands for the layers that have no keys
  for (int layer = 0; layer < checkpoint.layers(); ++layer) {
    const int slides = types[layer] == "sliding_attention" ? 1 : 0;
    const int64_t size = checkpoint.layer_tensor(layer, "attn_q_norm.weight").columns;
    if (size == 0) fail("layer {} lacks self_attn.q_norm.weight", layer);
    checkpoint.set_head_size(size, size, slides != 0 ? "_swa" : "");
    if (const Tensor keys = checkpoint.layer_tensor(layer, "attn_k.weight"))
      kv_heads_of_kind[slides] = keys.rows / size;
    pattern.push_back(slides);
    kv_heads.push_back(kv_heads_of_kind[slides]);
    widths.push_back(checkpoint.layer_tensor(layer, "ffn_down.weight").columns);
  }
  Metadata& metadata = checkpoint.metadata();
  metadata.set_integers(checkpoint.key("attention.sliding_window_pattern"), std::move(pattern), ValueType::boolean);
  metadata.set_integers(checkpoint.key("attention.head_count_kv"), std::move(kv_heads));
  if (widths.front() != widths.back()) metadata.set_integers(checkpoint.key("feed_forward_length"), std::move(widths));
}

void convert(Conversion& checkpoint) {
  const Metadata& config = checkpoint.config();
  Conversion::require(config.text("use_bidirectional_attention", "") != "all", "attention in both directions");
  Conversion::require(config.text("rope_parameters.full_attention.rope_type") == "proportional",
                      "another kind of RoPE");
  for (const auto& [from, to] : kCheckpointNames) checkpoint.rename(from, to);
  convert_layer_sizes(checkpoint);
  checkpoint.copy_count("sliding_window", "attention.sliding_window");
  checkpoint.copy_count("num_kv_shared_layers", "attention.shared_kv_layers");
  checkpoint.copy_count("top_k_experts", "expert_used_count");
  checkpoint.copy_number("final_logit_softcapping", "final_logit_softcapping");
  checkpoint.copy_number("rope_parameters.full_attention.rope_theta", "rope.freq_base");
  checkpoint.copy_number("rope_parameters.sliding_attention.rope_theta", "rope.freq_base_swa");
  checkpoint.metadata().set_integer(checkpoint.key("embedding_length_per_layer_input"),
                                    config.integer("hidden_size_per_layer_input", 0));

  // A global head turns only its first pairs; the others are slowed to a stop.
  std::vector<float> divisors(checkpoint.head_size() / 2, 1e30F);
  const float share = std::clamp(config.number("rope_parameters.full_attention.partial_rotary_factor", 1), 0.0F, 1.0F);
  std::fill_n(divisors.begin(), static_cast<size_t>(share * static_cast<float>(divisors.size())), 1.0F);
  checkpoint.add_vector("rope_freqs.weight", divisors);
}

void convert_assistant(Conversion& checkpoint) {
  convert(checkpoint);
  checkpoint.rename("pre_projection", "nextn.pre_projection");
  checkpoint.rename("post_projection", "nextn.post_projection");
  checkpoint.copy_count("backbone_hidden_size", "embedding_length_out");
  checkpoint.copy_count("num_hidden_layers", "nextn_predict_layers");
  // No layer has keys from which to count their heads.
  const Metadata& config = checkpoint.config();
  const int64_t sliding = checkpoint.config_size("num_key_value_heads");
  const int64_t global =
      config.flag("attention_k_eq_v", false) ? config.integer("num_global_key_value_heads", sliding) : sliding;
  std::vector<int64_t> kv_heads;
  for (const std::string_view type : config.texts("layer_types")) {
    const std::string own_key = "per_layer_config." + std::to_string(kv_heads.size()) + ".num_key_value_heads";
    kv_heads.push_back(config.integer(own_key, type == "sliding_attention" ? sliding : global));
  }
  checkpoint.metadata().set_integers(checkpoint.key("attention.head_count_kv"), std::move(kv_heads));
}

}  // namespace

const Family kGemma4{"gemma4", build, {"gemma4_text", "gemma4_unified_text"}, convert};
const Family kGemma4Assistant{"gemma4-assistant", nullptr,         {"gemma4_assistant"},
                              convert_assistant,  build_assistant, "gemma4"};

}  // namespace hearth
