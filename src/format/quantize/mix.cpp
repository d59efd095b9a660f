#include "format/quantize/mix.h"

#include <algorithm>

#include "base/ascii.h"

namespace hearth {
namespace {

using enum WeightType;
using enum Mix::Favour;

constexpr Mix kMixes[] = {
    {"IQ1_S", 24, IQ1_S, Q2_K, Q5_K, first_eighth, Q4_K, IQ2_XXS, Q2_K},
    {"IQ1_M", 31, IQ1_M, Q2_K, Q5_K, first_eighth, Q4_K, IQ2_XXS, Q2_K},
    {"IQ2_XXS", 19, IQ2_XXS, Q2_K, Q5_K, first_eighth, Q4_K, {}, Q2_K},
    {"IQ2_XS", 20, IQ2_XS, Q2_K, Q5_K, first_eighth, Q4_K, {}, Q2_K},
    {"IQ2_S", 28, IQ2_XS, IQ3_S, Q5_K, first_eighth, Q4_K, IQ3_S, IQ3_S},
    {"IQ2_M", 29, IQ2_S, IQ3_S, Q5_K, first_eighth, Q4_K, IQ3_S, IQ3_S},
    {"IQ3_XXS", 23, IQ3_XXS, IQ3_XXS, Q5_K, first_eighth, Q4_K, IQ3_S, IQ3_S, IQ2_S},
    {"IQ3_XS", 22, IQ3_XXS, IQ3_S, Q6_K, all, Q4_K, {}, IQ3_S},
    {"IQ3_S", 26, IQ3_S, IQ3_S, Q6_K, first_eighth, Q4_K},
    {"IQ3_M", 27, IQ3_S, Q4_K, Q6_K, first_eighth, Q4_K, Q4_K},
    {"IQ4_XS", 30, IQ4_XS, IQ4_XS, Q6_K, first_eighth, Q5_K},
    {"IQ4_NL", 25, IQ4_NL, IQ4_NL, Q6_K, first_eighth, Q5_K},
    {"MXFP4_MOE", 38, Q8_0, MXFP4, Q8_0, experts},
    {"Q2_K_S", 21, Q2_K, Q4_K, Q6_K, first_eighth, Q4_K},
    {"Q2_K", 10, Q2_K, Q3_K, Q6_K, all},
    {"Q3_K_S", 11, Q3_K, Q3_K, Q6_K},
    {"Q3_K_M", 12, Q3_K, Q4_K, Q6_K, all},
    {"Q3_K_L", 13, Q3_K, Q5_K, Q6_K, all},
    {"Q4_0", 2, Q4_0, Q4_0, Q6_K},
    {"Q4_1", 3, Q4_1, Q4_1, Q6_K},
    {"Q4_K_S", 14, Q4_K, Q5_K, Q6_K, first_eighth},
    {"Q4_K_M", 15, Q4_K, Q6_K, Q6_K},
    {"Q5_0", 8, Q5_0, Q5_0, Q6_K},
    {"Q5_1", 9, Q5_1, Q5_1, Q6_K},
    {"Q5_K_S", 16, Q5_K, Q5_K, Q6_K},
    {"Q5_K_M", 17, Q5_K, Q6_K, Q6_K},
    {"Q6_K", 18, Q6_K, Q6_K, Q6_K},
    {"Q8_0", 7, Q8_0, Q8_0, Q8_0},
    {"F16", 1, F16, F16, F16},
    {"BF16", 32, BF16, BF16, BF16},
    {"F32", 0, F32, F32, F32},
};

// Vectors, norms, routers and convolution kernels are small and sensitive.
bool stays_f32(const Tensor& tensor) {
  const std::string_view kind = name_parts(tensor.name).kind;
  return tensor.rows * tensor.matrices == 1 || !kind.ends_with(".weight") || kind.ends_with("_norm.weight") ||
         kind == "ffn_gate_inp.weight" || kind == "ssm_conv1d.weight" || kind == "shortconv.conv.weight";
}

// Of the layers that have such a tensor. Half: the first and last eighth, and every third between them.
std::vector<std::string> favoured_among(const ModelFile& model, Mix::Favour favour,
                                        std::initializer_list<std::string_view> kinds) {
  std::map<int, std::vector<std::string>> layers;
  for (const auto& [name, tensor] : model.tensors) {
    const auto [layer, kind] = name_parts(name);
    if (std::ranges::count(kinds, kind) != 0) layers[layer].push_back(name);
  }
  std::vector<std::string> favoured;
  const size_t count = layers.size();
  for (size_t i = 0; const auto& [layer, names] : layers) {
    if (favour == all || (favour != experts && i < count / 8) ||
        (favour == half && (i >= 7 * count / 8 || (i - count / 8) % 3 == 2)))
      favoured.insert(favoured.end(), names.begin(), names.end());
    ++i;
  }
  return favoured;
}

std::optional<WeightType> type_for_its_kind(const Mix& mix, const Tensor& tensor) {
  const std::string_view kind = name_parts(tensor.name).kind;
  if (mix.favour == experts && tensor.matrices > 1) return mix.favoured;
  if (kind == "attn_v.weight") return mix.values;
  if (kind == "attn_output.weight") return mix.attention_output;
  if (kind == "attn_q.weight" || kind == "attn_k.weight") return mix.queries_and_keys;
  return kind.ends_with("token_embd.weight") ? mix.embedding : std::nullopt;
}

// A row that is no whole number of blocks gets a finer format with smaller blocks.
WeightType fitting(WeightType type, int64_t columns) {
  if (columns % weight_info(type).block_weights == 0) return type;
  if (columns % 32 != 0) return F16;
  if (type == Q2_K || type == Q3_K) return Q4_0;
  if (type == Q4_K) return Q5_0;
  if (type == Q5_K) return Q5_1;
  return type == Q6_K ? Q8_0 : IQ4_NL;
}

}  // namespace

std::optional<Mix> find_mix(std::string_view name) {
  const std::string plain = lower_case(name);
  for (const Mix& mix : kMixes) {
    if (lower_case(mix.name) == plain || (plain.ends_with("_k") && lower_case(mix.name) == plain + "_m") ||
        std::to_string(mix.file_type) == name)
      return mix;
  }
  return {};
}

std::string mix_names() {
  std::string names;
  for (const Mix& mix : kMixes) names.append(names.empty() ? "" : ", ").append(mix.name);
  return names;
}

std::map<std::string, WeightType> choose_types(const ModelFile& model, const Recipe& recipe) {
  const Mix& mix = recipe.mix;
  std::map<std::string, WeightType> types;
  const auto favour = [&](std::initializer_list<std::string_view> kinds) {
    for (const std::string& name : favoured_among(model, mix.favour, kinds)) types[name] = mix.favoured;
  };
  if (!recipe.pure) {
    favour({"attn_v.weight", "attn_qkv.weight"});
    favour({"ffn_down.weight", "ffn_down_exps.weight", "ffn_down_shexp.weight"});
    if (mix.favour == all) favour({"attn_output.weight"});
    for (const auto& [name, tensor] : model.tensors) {
      if (const std::optional<WeightType> type = type_for_its_kind(mix, tensor)) types[name] = *type;
    }
  }
  const bool tied = !model.tensors.contains("output.weight");
  for (const auto& [name, tensor] : model.tensors) {
    WeightType& type = types.try_emplace(name, mix.usual).first->second;
    const bool is_embedding = name.ends_with("token_embd.weight");
    const auto rule = std::ranges::find_if(recipe.rules, [&](const TypeRule& each) { return each.matches(name); });
    if (name == "output.weight" || (is_embedding && tied)) type = recipe.head.value_or(recipe.pure ? type : mix.head);
    if (rule != recipe.rules.end()) type = rule->type;
    if (is_embedding) type = recipe.embedding.value_or(type);
    if (name == "output.weight") type = recipe.leave_head ? tensor.type : recipe.head.value_or(type);
    type = fitting(type, tensor.columns);
    // MXFP4 weights were trained in that format: any other would be larger and no better.
    if (!recipe.pure && rule == recipe.rules.end() && (tensor.type == MXFP4 || name == "per_layer_model_proj.weight"))
      type = tensor.type;
    if (stays_f32(tensor)) type = F32;
  }
  return types;
}

}  // namespace hearth
