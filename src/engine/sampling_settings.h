#pragma once

#include <cstdint>
#include <optional>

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

  SamplingSettings or_else(const SamplingSettings& fallback) const;
};

// llama.cpp's defaults, with every field set.
SamplingSettings built_in_sampling();

// What a model file's general.sampling.* keys recommend.
SamplingSettings recommended_sampling(const Metadata& metadata);

// Fails on a value that has no meaning, naming it.
void check_sampling(const SamplingSettings& settings);

struct ResolvedSampling {
  Sampling sampling;       // without `recent` and `biases`
  int penalty_window = 0;  // 0 where no penalty is on
};

// Checks the settings, fills the gaps from the built-in ones and draws the seed if it is left to chance.
ResolvedSampling resolve_sampling(const SamplingSettings& settings);

}  // namespace hearth
