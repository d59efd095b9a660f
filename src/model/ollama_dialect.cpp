#include "model/ollama_dialect.h"

#include <algorithm>

#include "base/error.h"
#include "model/checkpoint/rearrange.h"
#include "model/drafters/mtp_layout.h"

namespace hearth {
namespace {

// Such as "blk.7", for each layer that has a tensor with this ending.
std::vector<std::string> layers_with(const ModelFile& file, std::string_view ending) {
  std::vector<std::string> layers;
  for (const auto& [name, tensor] : file.tensors) {
    if (name.starts_with("blk.") && name.ends_with(ending))
      layers.push_back(name.substr(0, name.size() - ending.size()));
  }
  return layers;
}

// In every layer.
void rename_ending(ModelFile& file, std::string_view from, std::string_view to) {
  for (const std::string& layer : layers_with(file, from))
    file.rename(layer + std::string(from), layer + std::string(to));
}

void default_pre_tokenizer(Metadata& metadata, const char* name) {
  const std::string_view given = metadata.text("tokenizer.ggml.pre", "");
  if (given.empty() || given == "default") metadata.set_text("tokenizer.ggml.pre", name);
}

// Ollama's files may lack a width, or hold a wrong one.
void width_from_tensor(ModelFile& file, std::string_view key, std::string_view name) {
  if (const Tensor down = file.find(name)) file.metadata.set_integer(key, down.columns);
}

// Ollama's first gpt-oss files have the experts' gate and up in one tensor, with their outputs alternating.
void split_alternating_experts(ModelFile& file) {
  for (const auto& [ending, is_bias] : {std::pair{".weight", false}, {".bias", true}}) {
    for (const std::string& layer : layers_with(file, std::string(".ffn_gate_up_exps") + ending)) {
      const Tensor both = file.tensors.extract(layer + ".ffn_gate_up_exps" + ending).mapped();
      for (const int part : {0, 1}) {
        const auto every_other = [part](int64_t i) { return 2 * i + part; };
        Tensor half =
            is_bias ? pick_columns(both, both.columns / 2, every_other) : pick_rows(both, both.rows / 2, every_other);
        half.name = layer + (part == 0 ? ".ffn_gate_exps" : ".ffn_up_exps") + ending;
        file.add(half);
      }
    }
  }
}

void translate_gpt_oss(ModelFile& file) {
  split_alternating_experts(file);
  Metadata& metadata = file.metadata;
  constexpr std::string_view kPrefix = "gptoss.";
  std::vector<std::string> keys;
  for (const auto& [key, value] : metadata.entries()) {
    if (key.starts_with(kPrefix)) keys.push_back(key);
  }
  for (const std::string& key : keys) metadata.rename(key, "gpt-oss." + key.substr(kPrefix.size()));
  metadata.set_text("general.architecture", "gpt-oss");
  metadata.set_text("tokenizer.ggml.pre", "gpt-4o");
  if (!metadata.has("gpt-oss.rope.scaling.type")) metadata.set_text("gpt-oss.rope.scaling.type", "yarn");
  rename_ending(file, ".attn_out.weight", ".attn_output.weight");
  rename_ending(file, ".attn_out.bias", ".attn_output.bias");
  rename_ending(file, ".ffn_norm.weight", ".post_attention_norm.weight");
  rename_ending(file, ".attn_sinks", ".attn_sinks.weight");
  width_from_tensor(file, "gpt-oss.expert_feed_forward_length", "blk.0.ffn_down_exps.weight");
}

void translate_gemma4(ModelFile& file) {
  if (file.metadata.text("tokenizer.ggml.model", "") == "llama")
    file.metadata.set_text("tokenizer.ggml.model", "gemma4");
  rename_ending(file, ".ffn_gate_inp.per_expert_scale", ".ffn_down_exps.scale");
}

void translate_qwen35(ModelFile& file, const std::string& architecture) {
  Metadata& metadata = file.metadata;
  const std::string heads_key = architecture + ".attention.head_count_kv";
  if (const std::span<const int64_t> heads = metadata.integers(heads_key); std::ranges::count(heads, 0) > 0) {
    std::vector<int64_t> recurrent;
    for (const int64_t count : heads) recurrent.push_back(count == 0 ? 1 : 0);
    metadata.set_integer(heads_key, std::ranges::max(heads));
    metadata.set_integers(architecture + ".attention.recurrent_layers", std::move(recurrent), ValueType::boolean);
  }
  const std::string sections_key = architecture + ".rope.dimension_sections";
  if (const std::span<const int64_t> sections = metadata.integers(sections_key); sections.size() == 3) {
    metadata.set_integers(sections_key, {sections[0], sections[1], sections[2], 0});
  }
  rename_ending(file, ".ssm_dt", ".ssm_dt.bias");
  move_mtp_block_to_layer(file);
}

void translate_lfm2(ModelFile& file) {
  if (!file.find("token_embd_norm.weight")) file.rename("output_norm.weight", "token_embd_norm.weight");
  width_from_tensor(file, "lfm2.feed_forward_length", "blk.0.ffn_down.weight");
}

void translate_mistral3(Metadata& metadata) {
  metadata.rename("mistral3.rope.scaling.beta_fast", "mistral3.rope.scaling.yarn_beta_fast");
  metadata.rename("mistral3.rope.scaling.beta_slow", "mistral3.rope.scaling.yarn_beta_slow");
  metadata.rename("mistral3.rope.scaling.mscale_all_dim", "mistral3.rope.scaling.yarn_log_multiplier");
  metadata.rename("mistral3.rope.scaling_beta", "mistral3.attention.temperature_scale");
  default_pre_tokenizer(metadata, "tekken");
}

void translate_llama3(Metadata& metadata) {
  constexpr size_t kEndOfTurn = 128009;
  const std::span<const std::string_view> tokens = metadata.texts("tokenizer.ggml.tokens");
  if (tokens.size() <= kEndOfTurn || tokens[kEndOfTurn] != "<|eot_id|>") return;
  default_pre_tokenizer(metadata, "llama-bpe");
}

}  // namespace

void translate_ollama_dialect(ModelFile& file) {
  const std::string architecture(file.metadata.text("general.architecture", ""));
  if (architecture == "gptoss") translate_gpt_oss(file);
  if (architecture == "gemma4") translate_gemma4(file);
  if (architecture == "qwen35" || architecture == "qwen35moe") translate_qwen35(file, architecture);
  if (architecture == "lfm2") translate_lfm2(file);
  if (architecture == "mistral3") translate_mistral3(file.metadata);
  if (architecture == "llama") translate_llama3(file.metadata);
  // Vision, audio, their projector, and what is left of a block for drafting.
  std::erase_if(file.tensors, [](const auto& entry) {
    const std::string& name = entry.first;
    return name.starts_with("v.") || name.starts_with("a.") || name.starts_with("mm.") || name.starts_with("mtp.");
  });
}

}  // namespace hearth
