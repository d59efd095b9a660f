#include "model/cache_setup.h"
#include <algorithm>

#include "base/log.h"
#include "device/cache_code.h"
#include "model/key_balance.h"
#include "model/key_probe.h"
#include "text/tokenizer.h"

namespace hearth {
namespace {

constexpr size_t kProbeTokens = 64;
constexpr std::string_view kProbeText =
    "<|im_start|>user\nWhy does the tide come in twice a day? My ferry left at 14:35, in 1987.\n\n"
    "def area(radius):\n    return 3.14 * radius ** 2\n\n"
    "Sure! Here are three things that you can try, starting with the simplest one, and what each of them costs.";

bool has_few_bits(CacheType type) { return cache_code(type).bits < 8; }

// A window's cache is bounded, so there is little to save.
CacheType type_for(const KvCache& cache, CacheType asked) {
  return cache.window != 0 && has_few_bits(asked) ? CacheType::q8_0 : asked;
}

const Product* product_of(const Stage& stage, Value out) {
  for (const Op& op : stage.ops) {
    const auto* linear = std::get_if<Linear>(&op);
    if (linear == nullptr) continue;
    for (const Product& product : linear->products) {
      if (product.out.id == out.id) return &product;
    }
  }
  return nullptr;
}

// As if each projection gave unit noise around its bias.
KeyMoments guess_moments(const Attention& op, const KvCache& cache, std::span<const float> bias) {
  const auto weight = [&](const Norm& norm, size_t i) {
    return norm.weight.empty() ? 1 : norm.weight[i % cache.head_size];
  };
  KeyMoments moments(cache);
  for (size_t i = 0; i < moments.mean.size(); ++i) {
    moments.first[i] = moments.mean[i] = bias.empty() ? 0 : bias[i];
    moments.key_squares[i] = weight(op.k_norm, i) * weight(op.k_norm, i) + moments.mean[i] * moments.mean[i];
    moments.query_squares[i] = weight(op.q_norm, i) * weight(op.q_norm, i);
  }
  return moments;
}

}  // namespace

ModelFile with_rope_settings(ModelFile file, const RopeSettings& settings) {
  Metadata& metadata = file.metadata;
  const std::string prefix = std::string(metadata.text("general.architecture")) + ".rope.";
  if (settings.scaling) metadata.set_text(prefix + "scaling.type", *settings.scaling);
  if (settings.factor) metadata.set_number(prefix + "scaling.factor", *settings.factor);
  if (settings.base) metadata.set_number(prefix + "freq_base", *settings.base);
  if (settings.original_context)
    metadata.set_integer(prefix + "scaling.original_context_length", *settings.original_context);
  if (settings.beta_fast) metadata.set_number(prefix + "scaling.yarn_beta_fast", *settings.beta_fast);
  if (settings.beta_slow) metadata.set_number(prefix + "scaling.yarn_beta_slow", *settings.beta_slow);
  return file;
}

void choose_cache_types(Model& model, const CacheSettings& settings) {
  for (KvCache& cache : model.program.caches) {
    cache.key_type = type_for(cache, settings.keys);
    cache.value_type = type_for(cache, settings.values);
  }
  if (!cache_code(settings.keys).quantised()) return;
  for (const Stage& stage : model.program.stages) {
    for (const Op& op : stage.ops) {
      const auto* attention = std::get_if<Attention>(&op);
      if (attention == nullptr || !attention->k) continue;
      KvCache& cache = model.program.caches[attention->cache];
      const Product* keys = attention->k_norm ? nullptr : product_of(stage, attention->k);
      const std::span<const float> bias = keys != nullptr ? keys->main.bias : std::span<const float>();
      balance_keys(cache, attention->rope, guess_moments(*attention, cache, bias));
      if (bias.empty() && !has_few_bits(cache.key_type)) cache.centre = cache.first_centre = {};
    }
  }
}

void calibrate_keys(Model& model, const ModelFile& file, int threads) {
  std::vector<bool> wanted;
  for (const KvCache& cache : model.program.caches) wanted.push_back(has_few_bits(cache.key_type));
  if (std::ranges::count(wanted, true) == 0) return;

  const Tokenizer tokenizer(file);
  std::vector<Token> tokens = tokenizer.encode(kProbeText, Controls::as_tokens);
  tokenizer.add_bos(tokens);
  tokens.resize(std::min(tokens.size(), kProbeTokens));
  log_debug("measuring the keys of {} tokens", tokens.size());
  for (const auto& [op, moments] : probe_keys(model, wanted, tokens, threads)) {
    balance_keys(model.program.caches[op->cache], op->rope, moments);
  }
}

}  // namespace hearth
