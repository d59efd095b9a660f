#include "model/random/random_source.h"

#include <cmath>
#include <cstring>

#include "device/noise.h"
#include "model/random/random_tensor.h"

namespace hearth {
namespace {

bool mentions(std::string_view name, std::string_view part) { return name.find(part) != std::string_view::npos; }

// Q4_K_M gives more bits to the first and the last eighth of the layers, and to every third in between.
bool is_favoured(int64_t layer, int64_t layers) {
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

WeightType with_whole_blocks(WeightType type, int64_t columns) {
  using enum WeightType;
  if (columns % weight_info(type).block_weights == 0) return type;
  if (type == Q6_K) return Q8_0;
  return type == Q5_K ? Q5_1 : Q5_0;
}

}  // namespace

RandomSource::RandomSource(ModelFile& file, std::set<std::string, std::less<>> optional_tensors, TypeMix mix,
                           uint64_t seed)
    : file_(file),
      optional_tensors_(std::move(optional_tensors)),
      mix_(mix),
      seed_(seed),
      architecture_(file.metadata.text("general.architecture")) {}

bool RandomSource::has(const std::string& name) const {
  return optional_tensors_.contains(name.starts_with("blk.") ? name.substr(name.find('.', 4) + 1) : name);
}

Tensor RandomSource::get(const std::string& name, TensorShape shape) {
  const bool is_router = mentions(name, "ffn_gate_inp") && name.ends_with(".weight");
  if (!is_router && (shape.rows == 1 || name.ends_with(".bias")) && !mentions(name, "ssm_alpha") &&
      !mentions(name, "ssm_beta")) {
    file_.add(small_tensor(name, shape));
  } else {
    const bool stays_float = is_router || name.ends_with("conv.weight") || name.ends_with("conv1d.weight");
    const WeightType type = stays_float ? WeightType::F32 : with_whole_blocks(mixed_type(name), shape.columns);
    file_.add(random_tensor(name, type, shape.columns, shape.rows, shape.matrices, seed_));
  }
  return file_.find(name);
}

WeightType RandomSource::mixed_type(const std::string& name) const {
  using enum WeightType;
  if (mix_.recipe == TypeMix::Recipe::uniform) return mix_.uniform_type;
  const bool is_expert = mentions(name, "_exps");
  if (is_expert && architecture_ == "gpt-oss") return MXFP4;
  if (name == "output.weight") return Q6_K;
  if (mix_.recipe == TypeMix::Recipe::ud_q4_k_m) {
    if (is_expert) return mentions(name, "ffn_down") ? Q5_K : Q4_K;
    return mentions(name, "ssm_alpha") || mentions(name, "ssm_beta") ? F32 : Q8_0;
  }
  if (name == "token_embd.weight" && !has("output.weight")) return Q6_K;
  if (!mentions(name, "attn_v") && !mentions(name, "ffn_down")) return Q4_K;
  return is_favoured(std::stoi(name.substr(4)), file_.metadata.integer(architecture_ + ".block_count")) ? Q6_K : Q4_K;
}

// Norms, scales and biases: far enough from 1 and 0 that leaving one out shows.
Tensor RandomSource::small_tensor(const std::string& name, TensorShape shape) const {
  const bool gemma = architecture_.starts_with("gemma4");
  float centre = 0;
  float spread = mentions(name, "sinks") ? 2 : 0.2F;
  if (name.ends_with("ssm_a")) {
    centre = -0.505F;
    spread = 0.495F;
  } else if (mentions(name, "norm") || mentions(name, "scale")) {
    // Gemma's attention scores have no factor of 1 / sqrt(head size).
    centre = gemma && mentions(name, "q_norm") ? 1.5F / std::sqrt(static_cast<float>(shape.columns)) : 1;
    spread = 0.3F * centre;
  }
  const float slow_pairs = name != "rope_freqs.weight" ? 0 : gemma ? 1e30F : 32;
  const auto read_rows = [=, seed = seed_for(name, seed_)](int64_t first_row, int64_t count, uint8_t* out) {
    for (int64_t i = first_row * shape.columns; i < (first_row + count) * shape.columns; ++i, out += sizeof(float)) {
      float value = centre + spread * (static_cast<float>(mix_bits(seed + i) >> 40) * 0x1p-23F - 1);
      if (slow_pairs != 0) value = i < shape.columns / 4 ? 1 : slow_pairs;
      std::memcpy(out, &value, sizeof value);
    }
  };
  return {name, WeightType::F32, shape.columns, shape.rows, shape.matrices, read_rows};
}

}  // namespace hearth
