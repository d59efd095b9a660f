#include "model/checkpoint/conversion.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "model/blocks/builder.h"
#include "model/drafters/mtp_layout.h"

namespace hearth {
namespace {

constexpr std::pair<std::string_view, std::string_view> kCommonNames[] = {
    {"embed_tokens", "token_embd"},
    {"norm", "output_norm"},
    {"lm_head", "output"},
    {"input_layernorm", "attn_norm"},
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"},
    {"self_attn.q_norm", "attn_q_norm"},
    {"self_attn.k_norm", "attn_k_norm"},
    {"post_attention_layernorm", "ffn_norm"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {"mlp.gate", "ffn_gate_inp"},
    // Experts stored one by one, and then stored together.
    {"mlp.experts.gate_proj.weight", "ffn_gate_exps.weight"},
    {"mlp.experts.up_proj.weight", "ffn_up_exps.weight"},
    {"mlp.experts.down_proj.weight", "ffn_down_exps.weight"},
    {"mlp.experts.gate_up_proj", "ffn_gate_up_exps.weight"},
    {"mlp.experts.down_proj", "ffn_down_exps.weight"},
    {"experts.gate_up_proj", "ffn_gate_up_exps.weight"},
    {"experts.down_proj", "ffn_down_exps.weight"},
};

// "model.language_model.layers.3.mlp" becomes "blk.3.mlp".
std::string without_wrappers(std::string_view name) {
  while (name.starts_with("model.") || name.starts_with("language_model.")) name.remove_prefix(name.find('.') + 1);
  constexpr std::string_view kLayers = "layers.";
  return name.starts_with(kLayers) ? "blk." + std::string(name.substr(kLayers.size())) : std::string(name);
}

size_t layer_prefix_size(std::string_view name) { return name.starts_with("blk.") ? name.find('.', 4) + 1 : 0; }

// Takes the number out of "...experts.12.up_proj.weight".
std::optional<int> take_expert_number(std::string& name) {
  constexpr std::string_view kExperts = ".experts.";
  const size_t found = name.find(kExperts);
  if (found == std::string::npos) return std::nullopt;
  const size_t start = found + kExperts.size();
  int number = 0;
  const auto [end, error] = std::from_chars(name.data() + start, name.data() + name.size(), number);
  if (error != std::errc()) return std::nullopt;
  name.erase(start, end + 1 - (name.data() + start));
  return number;
}

// Llama 3.1 slows the pairs whose wavelength is long beside the original context, and leaves the short ones.
std::vector<float> llama3_divisors(const Metadata& config, int64_t dimensions, double base) {
  const double factor = config.number("rope_parameters.factor");
  const double low = config.number("rope_parameters.low_freq_factor");
  const double high = config.number("rope_parameters.high_freq_factor");
  const double original = config.number("rope_parameters.original_max_position_embeddings");
  std::vector<float> divisors;
  for (int64_t pair = 0; pair < dimensions / 2; ++pair) {
    const double frequency = std::pow(base, -2.0 * static_cast<double>(pair) / static_cast<double>(dimensions));
    const double turns = original * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - low) / std::max(high - low, 1e-9), 0.0, 1.0);
    divisors.push_back(static_cast<float>(1 / (kept + (1 - kept) / factor)));
  }
  return divisors;
}

}  // namespace

Conversion::Conversion(const Metadata& config, const SafeTensors& tensors, std::string_view architecture)
    : config_(config),
      prefix_(std::string(architecture) + '.'),
      layers_(static_cast<int>(config_size("num_hidden_layers"))) {
  require(layers_ <= kMostLayers, "so many layers");
  const std::string_view packing = config.text("quantization_config.quant_method", "mxfp4");
  if (packing != "mxfp4")
    fail("weights quantised as '{}' are not supported; use the BF16 weights or a GGUF file", packing);
  require(config.text("hidden_act", "silu") == "silu", "a hidden_act other than silu");
  require(!config.flag("use_sliding_window", false), "use_sliding_window");
  file_.metadata.set_text("general.architecture", std::string(architecture));
  import_tensors(tensors);
  for (const auto& [from, to] : kCommonNames) rename(from, to);
  convert_sizes();
  convert_rope();
}

int64_t Conversion::config_size(std::string_view key) const {
  const int64_t value = config_.integer(key);
  if (value < 1 || value > kLargestCount) fail("{} is {}; it must be from 1 to {}", key, value, kLargestCount);
  return value;
}

void Conversion::require(bool supported, std::string_view what) {
  if (!supported) fail("config.json asks for {}, which is not supported", what);
}

void Conversion::import_tensors(const SafeTensors& tensors) {
  constexpr std::string_view kCodes = "_blocks";
  const bool has_mtp = prefix_.starts_with("qwen35") && tensors.contains(kMtpMarker);
  std::map<std::string, std::map<int, Tensor>> experts;
  for (const auto& [stored_name, stored] : tensors) {
    std::string name = without_wrappers(stored_name);
    if (has_mtp) name = name_as_layer(name, layers_);
    if (name.ends_with(kCodes)) {
      const auto scales = tensors.find(stored_name.substr(0, stored_name.size() - kCodes.size()) + "_scales");
      if (scales == tensors.end()) fail("tensor {} lacks its scales", stored_name);
      put(name.substr(0, name.size() - kCodes.size()), mxfp4_tensor(stored, scales->second));
    } else if (name.ends_with("_scales") || name.ends_with(".inv_freq")) {
      continue;
    } else if (!name.starts_with("blk.")) {
      // Towers for images and sound may hold types that we cannot read.
      if (std::ranges::count(name, '.') == 1 && name.ends_with(".weight")) put(name, stored.tensor());
    } else if (const std::optional<int> expert = take_expert_number(name)) {
      experts[name][*expert] = stored.tensor();
    } else {
      put(name, stored.tensor());
    }
  }
  for (auto& [name, numbered] : experts) {
    std::vector<Tensor> matrices;
    for (auto& [number, matrix] : numbered) {
      if (number != std::ssize(matrices)) fail("tensor {} lacks expert {}", name, matrices.size());
      matrices.push_back(std::move(matrix));
    }
    put(name, stacked(std::move(matrices)));
  }
  for (auto& [name, tensor] : file_.tensors) {
    if (name.find(".nextn.") == std::string::npos) unconverted_.insert(name);
    if (tensor.rows == 1) std::swap(tensor.rows, tensor.matrices);  // a convolution is [channels][1][taps]
  }
}

void Conversion::convert_sizes() {
  copy_count("num_hidden_layers", "block_count");
  copy_count("max_position_embeddings", "context_length");
  copy_count("vocab_size", "vocab_size");
  copy_count("hidden_size", "embedding_length");
  copy_count("intermediate_size", "feed_forward_length");
  copy_count("num_attention_heads", "attention.head_count");
  copy_count("num_key_value_heads", "attention.head_count_kv");
  copy_number("rms_norm_eps", "attention.layer_norm_rms_epsilon");
  if (const Tensor experts = layer_tensor(0, "ffn_down_exps.weight")) {
    metadata().set_integer(key("expert_count"), experts.matrices);
    metadata().set_integer(key("expert_feed_forward_length"), experts.columns);
    copy_count("num_experts_per_tok", "expert_used_count");
  }
  const int64_t size = config_.has("head_dim") ? config_size("head_dim")
                                               : config_size("hidden_size") / config_size("num_attention_heads");
  const float share = config_.number("rope_parameters.partial_rotary_factor", 1);
  require(size > 1 && share > 0 && share <= 1, "such heads");
  set_head_size(size, static_cast<int64_t>(static_cast<float>(size) * share));
}

void Conversion::convert_rope() {
  const float base = config_.number("rope_parameters.rope_theta", 10000);
  metadata().set_number(key("rope.freq_base"), base);
  const std::string type(config_.text("rope_parameters.rope_type", "default"));
  if (type == "default") return;
  if (type == "llama3") {
    return add_vector("rope_freqs.weight",
                      llama3_divisors(config_, metadata().integer(key("rope.dimension_count")), base));
  }
  require(type == "linear" || type == "yarn", "RoPE of type " + type);
  metadata().set_text(key("rope.scaling.type"), type);
  const float factor = config_.number("rope_parameters.factor");
  metadata().set_number(key("rope.scaling.factor"), factor);
  if (type == "linear") return;
  copy_count("rope_parameters.original_max_position_embeddings", "rope.scaling.original_context_length");
  copy_number("rope_parameters.beta_fast", "rope.scaling.yarn_beta_fast");
  copy_number("rope_parameters.beta_slow", "rope.scaling.yarn_beta_slow");
  if (!config_.flag("rope_parameters.truncate", true)) metadata().set_flag(key("rope.scaling.yarn_truncate"), false);
  const double growth = 0.1 * std::log(std::max(factor, 1.0F));
  if (config_.has("rope_parameters.attention_factor")) {
    metadata().set_number(key("rope.scaling.attn_factor"),
                          config_.number("rope_parameters.attention_factor") / (1 + growth));
  } else if (config_.has("rope_parameters.mscale")) {
    require(config_.number("rope_parameters.mscale") == 1, "an mscale other than 1");
    copy_number("rope_parameters.mscale_all_dim", "rope.scaling.yarn_log_multiplier");
  }
}

Tensor Conversion::layer_tensor(int layer, std::string_view name) const {
  return file_.find(fmt::format("blk.{}.{}", layer, name));
}

void Conversion::set_head_size(int64_t size, int64_t rotated, std::string_view suffix) {
  metadata().set_integer(key("attention.key_length").append(suffix), size);
  metadata().set_integer(key("attention.value_length").append(suffix), size);
  metadata().set_integer(key("rope.dimension_count").append(suffix), rotated);
}

void Conversion::copy_count(std::string_view config_key, std::string_view name) {
  if (config_.has(config_key)) metadata().set_integer(key(name), config_.integer(config_key));
}

void Conversion::copy_number(std::string_view config_key, std::string_view name) {
  if (config_.has(config_key)) metadata().set_number(key(name), config_.number(config_key));
}

std::vector<std::string> Conversion::names_under(std::string_view stem) const {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : file_.tensors) {
    const std::string_view rest = std::string_view(name).substr(layer_prefix_size(name));
    if (!rest.starts_with(stem)) continue;
    const std::string_view ending = rest.substr(stem.size());
    if (ending.empty() || ending == ".weight" || ending == ".bias") names.push_back(name);
  }
  return names;
}

void Conversion::put(std::string name, Tensor tensor) {
  tensor.name = std::move(name);
  file_.add(std::move(tensor));
}

void Conversion::rename(std::string_view from, std::string_view to) {
  for (const std::string& name : names_under(from)) {
    const size_t start = layer_prefix_size(name);
    file_.rename(name, name.substr(0, start) + std::string(to) + name.substr(start + from.size()));
    unconverted_.erase(name);
  }
}

void Conversion::change(std::string_view stem, const std::function<Tensor(const Tensor&)>& replacement) {
  for (const std::string& name : names_under(stem)) put(name, replacement(file_.find(name)));
}

void Conversion::split(std::string_view from, std::string_view first, std::string_view second,
                       const std::function<Tensor(const Tensor&, int part)>& part_of) {
  for (const std::string& name : names_under(from)) {
    const Tensor both = file_.find(name);
    file_.tensors.erase(name);
    unconverted_.erase(name);
    const std::string layer = name.substr(0, layer_prefix_size(name));
    put(layer + std::string(first), part_of(both, 0));
    put(layer + std::string(second), part_of(both, 1));
  }
}

void Conversion::add_vector(std::string name, const std::vector<float>& numbers) {
  require(!numbers.empty(), "such heads");
  file_.add(tensor_of_floats(std::move(name), std::ssize(numbers), numbers));
}

void Conversion::make_rotated_pairs_adjacent() {
  const int64_t size = head_size();
  require(size == metadata().integer(key("rope.dimension_count")), "a partial_rotary_factor");
  const auto source = [size](int64_t row) { return row - row % size + row % size / 2 + row % 2 * (size / 2); };
  for (const char* stem : {"attn_q", "attn_k"}) {
    change(stem, [&](const Tensor& tensor) { return reorder_outputs(tensor, source); });
  }
}

ModelFile Conversion::finish() && {
  for (const std::string& name : unconverted_) {
    if (name.starts_with("blk.")) fail("tensor {} has no place in a model of this architecture", name);
    file_.tensors.erase(name);
  }
  // llama.cpp wants all but the large matrices as F32.
  for (auto& [name, tensor] : file_.tensors) {
    if (tensor.rows == 1 || name.ends_with(".bias") || name.ends_with("conv.weight") ||
        name.ends_with("conv1d.weight") || name.ends_with("ffn_gate_inp.weight")) {
      tensor = map_floats(tensor, std::identity());
    }
  }
  return std::move(file_);
}

}  // namespace hearth
