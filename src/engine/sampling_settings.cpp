#include "engine/sampling_settings.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <string_view>

#include "base/error.h"
#include "format/metadata.h"

namespace hearth {
namespace {

template <class T>
std::optional<T> first_set(const std::optional<T>& a, const std::optional<T>& b) {
  return a ? a : b;
}

void check_finite(std::string_view name, std::optional<float> value) {
  if (value && !std::isfinite(*value)) fail("{} must be a finite number, not {}", name, *value);
}

void check_share(std::string_view name, std::optional<float> value) {
  if (value && !(*value >= 0 && *value <= 1)) fail("{} must be between 0 and 1, not {}", name, *value);
}

}  // namespace

SamplingSettings SamplingSettings::or_else(const SamplingSettings& fallback) const {
  return {.temperature = first_set(temperature, fallback.temperature),
          .top_k = first_set(top_k, fallback.top_k),
          .top_p = first_set(top_p, fallback.top_p),
          .min_p = first_set(min_p, fallback.min_p),
          .repeat_penalty = first_set(repeat_penalty, fallback.repeat_penalty),
          .presence_penalty = first_set(presence_penalty, fallback.presence_penalty),
          .frequency_penalty = first_set(frequency_penalty, fallback.frequency_penalty),
          .repeat_last_n = first_set(repeat_last_n, fallback.repeat_last_n),
          .seed = first_set(seed, fallback.seed)};
}

SamplingSettings built_in_sampling() {
  return {.temperature = 0.8F,
          .top_k = 40,
          .top_p = 0.95F,
          .min_p = 0.05F,
          .repeat_penalty = 1.0F,
          .presence_penalty = 0.0F,
          .frequency_penalty = 0.0F,
          .repeat_last_n = 64,
          .seed = -1};
}

SamplingSettings recommended_sampling(const Metadata& metadata) {
  const auto number = [&](const std::string& name) -> std::optional<float> {
    const std::string key = "general.sampling." + name;
    return metadata.has(key) ? std::optional(metadata.number(key)) : std::nullopt;
  };
  const auto count = [&](const std::string& name) -> std::optional<int> {
    const std::string key = "general.sampling." + name;
    return metadata.has(key) ? std::optional(static_cast<int>(metadata.integer(key))) : std::nullopt;
  };
  return {.temperature = number("temp"),
          .top_k = count("top_k"),
          .top_p = number("top_p"),
          .min_p = number("min_p"),
          .repeat_penalty = number("penalty_repeat"),
          .repeat_last_n = count("penalty_last_n")};
}

void check_sampling(const SamplingSettings& settings) {
  check_finite("temperature", settings.temperature);
  check_share("top_p", settings.top_p);
  check_share("min_p", settings.min_p);
  check_finite("repeat_penalty", settings.repeat_penalty);
  check_finite("presence_penalty", settings.presence_penalty);
  check_finite("frequency_penalty", settings.frequency_penalty);
  if (settings.repeat_penalty.value_or(1) <= 0) {
    fail("repeat_penalty must be above 0 (1 turns it off), not {}", *settings.repeat_penalty);
  }
  if (settings.repeat_last_n.value_or(0) < -1)
    fail("repeat_last_n must be -1 or more, not {}", *settings.repeat_last_n);
}

ResolvedSampling resolve_sampling(const SamplingSettings& settings) {
  check_sampling(settings);
  const SamplingSettings all = settings.or_else(built_in_sampling());
  // llama.cpp's seed is 32 bits wide, so its clients also spell -1 as 4294967295.
  const bool by_chance = *all.seed == -1 || *all.seed == std::numeric_limits<uint32_t>::max();
  // Below this a logit divided by the temperature can overflow, and the draw is greedy anyway.
  constexpr float kLeastTemperature = 1e-6F;
  const Sampling sampling{.seed = by_chance ? std::random_device()() >> 1 : static_cast<uint64_t>(*all.seed),
                          .temperature = *all.temperature < kLeastTemperature ? 0 : *all.temperature,
                          .top_k = std::max(*all.top_k, 0),
                          .top_p = *all.top_p,
                          .min_p = *all.min_p,
                          .repeat_penalty = *all.repeat_penalty,
                          .presence_penalty = *all.presence_penalty,
                          .frequency_penalty = *all.frequency_penalty};
  const bool penalised =
      sampling.repeat_penalty != 1 || sampling.presence_penalty != 0 || sampling.frequency_penalty != 0;
  const int window = *all.repeat_last_n < 0 ? std::numeric_limits<int>::max() : *all.repeat_last_n;
  return {sampling, penalised ? window : 0};
}

}  // namespace hearth
