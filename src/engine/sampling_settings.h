#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "device/step.h"

namespace hearth {

class Metadata;

// What one source (a request, the command line, a model file) says about sampling. What it leaves unset falls to the
// next source, and last to built_in_sampling().
struct SamplingSettings {
  std::optional<float> temperature;  // 0 or less: greedy
  std::optional<int> top_k;          // 0 or less: off
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<float> repeat_penalty;
  std::optional<float> presence_penalty;
  std::optional<float> frequency_penalty;
  std::optional<int> repeat_last_n;  // the penalties' window over prompt and answer; -1: all of both
  std::optional<int64_t> seed;       // -1: a new one for each request

  // Only the host applies these.
  std::optional<float> typical_p;
  std::optional<float> top_n_sigma;  // 0 or less: off
  std::optional<float> dynatemp_range;
  std::optional<float> dynatemp_exponent;
  std::optional<float> xtc_probability;
  std::optional<float> xtc_threshold;
  std::optional<float> dry_multiplier;
  std::optional<float> dry_base;
  std::optional<int> dry_allowed_length;
  std::optional<int> dry_penalty_last_n;  // -1: all of prompt and answer
  std::optional<std::vector<std::string>> dry_sequence_breakers;
  std::optional<int> mirostat;  // 0, 1 or 2
  std::optional<float> mirostat_tau;
  std::optional<float> mirostat_eta;
  std::optional<int> min_keep;
  std::optional<std::vector<std::string>> samplers;  // their names, in order

  SamplingSettings or_else(const SamplingSettings& fallback) const;
};

// One field of SamplingSettings. Reach it with
//   std::visit([&](auto member) { ... settings.*member ... }, field.member);
struct SamplingField {
  template <class T>
  using Member = std::optional<T> SamplingSettings::*;

  std::string_view name;  // in a request
  std::variant<Member<float>, Member<int>, Member<int64_t>, Member<std::vector<std::string>>> member;
  std::string_view file_key;  // after "general.sampling."; empty if files have none
};

std::span<const SamplingField> sampling_fields();

// The names in llama.cpp's two short forms of `samplers`: "top_k;temperature", and a letter for each, "kt".
std::vector<std::string> samplers_from_list(std::string_view list);
std::vector<std::string> samplers_from_letters(std::string_view letters);

// llama.cpp's defaults, with every field set.
SamplingSettings built_in_sampling();

// What a model file's general.sampling.* keys recommend.
SamplingSettings recommended_sampling(const Metadata& metadata);

// Fails on a value that has no meaning, naming it.
void check_sampling(const SamplingSettings& settings);

// Below this a logit divided by the temperature can overflow, and the draw is greedy anyway.
constexpr float kLeastTemperature = 1e-6F;

enum class Sampler : uint8_t { penalties, dry, top_n_sigma, top_k, typical, top_p, min_p, xtc, temperature };

struct ResolvedSampling {
  Sampling sampling;           // without `recent` and `biases`
  int penalty_window = 0;      // 0 where no penalty is on
  SamplingSettings settings;   // with every field set
  std::vector<Sampler> chain;  // those of `samplers` that are on
};

// Checks the settings, fills the gaps from the built-in ones and draws the seed if it is left to chance.
ResolvedSampling resolve_sampling(const SamplingSettings& settings);

// Whether the settings ask for more than a device's Sampling can say, so that a HostSampler must pick.
bool needs_host(const ResolvedSampling& resolved);

}  // namespace hearth
