#include "engine/sampling_settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <string_view>

#include "base/ascii.h"
#include "base/error.h"
#include "format/metadata.h"

namespace hearth {
namespace {

using S = SamplingSettings;

constexpr SamplingField kFields[] = {
    {"temperature", &S::temperature, "temp"},
    {"top_k", &S::top_k, "top_k"},
    {"top_p", &S::top_p, "top_p"},
    {"min_p", &S::min_p, "min_p"},
    {"repeat_penalty", &S::repeat_penalty, "penalty_repeat"},
    {"presence_penalty", &S::presence_penalty},
    {"frequency_penalty", &S::frequency_penalty},
    {"repeat_last_n", &S::repeat_last_n, "penalty_last_n"},
    {"seed", &S::seed},
    {"typical_p", &S::typical_p},
    {"top_n_sigma", &S::top_n_sigma},
    {"dynatemp_range", &S::dynatemp_range},
    {"dynatemp_exponent", &S::dynatemp_exponent},
    {"xtc_probability", &S::xtc_probability, "xtc_probability"},
    {"xtc_threshold", &S::xtc_threshold, "xtc_threshold"},
    {"dry_multiplier", &S::dry_multiplier},
    {"dry_base", &S::dry_base},
    {"dry_allowed_length", &S::dry_allowed_length},
    {"dry_penalty_last_n", &S::dry_penalty_last_n},
    {"dry_sequence_breakers", &S::dry_sequence_breakers},
    {"mirostat", &S::mirostat, "mirostat"},
    {"mirostat_tau", &S::mirostat_tau, "mirostat_tau"},
    {"mirostat_eta", &S::mirostat_eta, "mirostat_eta"},
    {"min_keep", &S::min_keep},
    {"samplers", &S::samplers, "sequence"},
};

struct SamplerName {
  Sampler sampler;
  std::string_view name;
  char letter;
  std::string_view aliases[3];  // folded
};

constexpr SamplerName kSamplers[] = {
    // in the usual order
    {Sampler::penalties, "penalties", 'e'},
    {Sampler::dry, "dry", 'd'},
    {Sampler::top_n_sigma, "top_n_sigma", 's'},
    {Sampler::top_k, "top_k", 'k'},
    {Sampler::typical, "typ_p", 'y', {"typ", "typical", "typicalp"}},
    {Sampler::top_p, "top_p", 'p', {"nucleus"}},
    {Sampler::min_p, "min_p", 'm'},
    {Sampler::xtc, "xtc", 'x'},
    {Sampler::temperature, "temperature", 't', {"temp"}},
};

constexpr size_t kMaxSamplers = 64, kMaxBreakers = 256, kMaxBreakerBytes = 256;

std::string folded(std::string_view name) {
  std::string plain = lower_case(trimmed(name));
  std::erase_if(plain, [](char c) { return c == '_' || c == '-'; });
  return plain;
}

// Nothing for a sampler that llama.cpp has or had and we lack. Front ends list those even while they are off.
std::optional<Sampler> named_sampler(std::string_view name) {
  constexpr std::string_view kAbsent[] = {"", "tfs", "tfsz", "infill", "adaptivep"};
  const std::string wanted = folded(name);
  if (std::ranges::count(kAbsent, wanted) != 0) return std::nullopt;
  for (const SamplerName& known : kSamplers) {
    if (folded(known.name) == wanted || std::ranges::count(known.aliases, wanted) != 0) return known.sampler;
  }
  fail("samplers names {:?}, which is none of {}", name, fmt::join(*built_in_sampling().samplers, ", "));
}

bool is_on(Sampler sampler, const ResolvedSampling& resolved) {
  const S& all = resolved.settings;
  switch (sampler) {
    case Sampler::penalties:
      return resolved.penalty_window > 0;
    case Sampler::dry:
      return *all.dry_multiplier != 0 && *all.dry_base >= 1 && *all.dry_penalty_last_n != 0;
    case Sampler::top_n_sigma:
      return *all.top_n_sigma > 0;
    case Sampler::top_k:
      return *all.top_k > 0;
    case Sampler::typical:
      return *all.typical_p < 1;
    case Sampler::top_p:
      return *all.top_p < 1;
    case Sampler::min_p:
      return *all.min_p > 0;
    case Sampler::xtc:
      return *all.xtc_probability > 0 && *all.xtc_threshold <= 0.5F;
    case Sampler::temperature:
      return *all.temperature != 1 || *all.dynatemp_range > 0;
  }
  return false;
}

void check_share(std::string_view name, std::optional<float> value) {
  if (value && !(*value >= 0 && *value <= 1)) fail("{} must be between 0 and 1, not {}", name, *value);
}

template <class T>
void check_least(std::string_view name, std::optional<T> value, int least) {
  if (value && *value < static_cast<T>(least)) fail("{} must be {} or more, not {}", name, least, *value);
}

void check_lists(const S& settings) {
  if (const auto& names = settings.samplers) {
    if (names->size() > kMaxSamplers) fail("samplers has {} entries; the limit is {}", names->size(), kMaxSamplers);
    for (const std::string& name : *names) named_sampler(name);
  }
  if (const auto& breakers = settings.dry_sequence_breakers) {
    const auto too_long = [](const std::string& breaker) { return breaker.size() > kMaxBreakerBytes; };
    if (breakers->size() > kMaxBreakers || std::ranges::any_of(*breakers, too_long)) {
      fail("dry_sequence_breakers may hold at most {} texts of at most {} bytes", kMaxBreakers, kMaxBreakerBytes);
    }
  }
}

}  // namespace

std::span<const SamplingField> sampling_fields() { return kFields; }

SamplingSettings SamplingSettings::or_else(const SamplingSettings& fallback) const {
  SamplingSettings merged = *this;
  const auto fill = [&](auto member) {
    if (!(merged.*member)) merged.*member = fallback.*member;
  };
  for (const SamplingField& field : kFields) std::visit(fill, field.member);
  return merged;
}

std::vector<std::string> samplers_from_list(std::string_view list) {
  std::vector<std::string> names;
  for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find_first_of(";,", start), list.size());
    if (const std::string_view name = trimmed(list.substr(start, end - start)); !name.empty()) names.emplace_back(name);
  }
  return names;
}

std::vector<std::string> samplers_from_letters(std::string_view letters) {
  std::vector<std::string> names;
  for (const char letter : letters) {
    const auto* known = std::ranges::find(kSamplers, letter, &SamplerName::letter);
    if (known != std::end(kSamplers)) {
      names.emplace_back(known->name);
    } else if (letter != 'f' && letter != 'i' && letter != 'a') {  // those that named_sampler() passes over
      fail("samplers has the letter {:?}, which is none of edskypmxt", letter);
    }
  }
  return names;
}

SamplingSettings built_in_sampling() {
  std::vector<std::string> samplers;
  for (const SamplerName& known : kSamplers) samplers.emplace_back(known.name);
  return {.temperature = 0.8F,
          .top_k = 40,
          .top_p = 0.95F,
          .min_p = 0.05F,
          .repeat_penalty = 1.0F,
          .presence_penalty = 0.0F,
          .frequency_penalty = 0.0F,
          .repeat_last_n = 64,
          .seed = -1,
          .typical_p = 1.0F,
          .top_n_sigma = -1.0F,
          .dynatemp_range = 0.0F,
          .dynatemp_exponent = 1.0F,
          .xtc_probability = 0.0F,
          .xtc_threshold = 0.1F,
          .dry_multiplier = 0.0F,
          .dry_base = 1.75F,
          .dry_allowed_length = 2,
          .dry_penalty_last_n = 64,
          .dry_sequence_breakers = std::vector<std::string>{"\n", ":", "\"", "*"},
          .mirostat = 0,
          .mirostat_tau = 5.0F,
          .mirostat_eta = 0.1F,
          .min_keep = 0,
          .samplers = std::move(samplers)};
}

SamplingSettings recommended_sampling(const Metadata& metadata) {
  SamplingSettings settings;
  for (const SamplingField& field : kFields) {
    const std::string key = fmt::format("general.sampling.{}", field.file_key);
    if (field.file_key.empty() || !metadata.has(key)) continue;
    const auto read = [&]<class T>(SamplingField::Member<T> member) {
      if constexpr (std::is_floating_point_v<T>) {
        settings.*member = metadata.number(key);
      } else if constexpr (std::is_integral_v<T>) {
        settings.*member = static_cast<T>(metadata.integer(key));
      } else if (T names = samplers_from_list(metadata.text(key)); !names.empty()) {
        settings.*member = std::move(names);
      }
    };
    std::visit(read, field.member);
  }
  return settings;
}

void check_sampling(const SamplingSettings& settings) {
  for (const SamplingField& field : kFields) {
    const auto* member = std::get_if<SamplingField::Member<float>>(&field.member);
    const float value = member != nullptr ? (settings.**member).value_or(0) : 0;
    if (!std::isfinite(value)) fail("{} must be a finite number, not {}", field.name, value);
  }
  check_share("top_p", settings.top_p);
  check_share("min_p", settings.min_p);
  check_share("xtc_probability", settings.xtc_probability);
  check_share("xtc_threshold", settings.xtc_threshold);
  if (settings.repeat_penalty.value_or(1) <= 0) {
    fail("repeat_penalty must be above 0 (1 turns it off), not {}", *settings.repeat_penalty);
  }
  check_least("repeat_last_n", settings.repeat_last_n, -1);
  check_least("typical_p", settings.typical_p, 0);
  check_least("dynatemp_exponent", settings.dynatemp_exponent, 0);
  check_least("dry_allowed_length", settings.dry_allowed_length, 0);
  check_least("dry_penalty_last_n", settings.dry_penalty_last_n, -1);
  check_least("min_keep", settings.min_keep, 0);
  if (const int mode = settings.mirostat.value_or(0); mode < 0 || mode > 2) {
    fail("mirostat must be 0, 1 or 2, not {}", mode);
  }
  check_lists(settings);
}

ResolvedSampling resolve_sampling(const SamplingSettings& settings) {
  check_sampling(settings);
  const SamplingSettings all = settings.or_else(built_in_sampling());
  // llama.cpp's seed is 32 bits wide, so its clients also spell -1 as 4294967295.
  const bool by_chance = *all.seed == -1 || *all.seed == std::numeric_limits<uint32_t>::max();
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
  ResolvedSampling resolved{sampling, penalised ? window : 0, all};
  for (const std::string& name : *all.samplers) {
    const std::optional<Sampler> sampler = named_sampler(name);
    if (sampler && is_on(*sampler, resolved)) resolved.chain.push_back(*sampler);
  }
  return resolved;
}

bool needs_host(const ResolvedSampling& resolved) {
  constexpr Sampler kOnDevices[] = {Sampler::penalties, Sampler::top_k, Sampler::top_p, Sampler::min_p,
                                    Sampler::temperature};
  std::vector<Sampler> on_devices;
  for (const Sampler sampler : kOnDevices) {
    if (is_on(sampler, resolved)) on_devices.push_back(sampler);
  }
  const S& all = resolved.settings;
  return resolved.chain != on_devices || *all.mirostat != 0 || *all.dynatemp_range > 0 || *all.min_keep > 1;
}

}  // namespace hearth
