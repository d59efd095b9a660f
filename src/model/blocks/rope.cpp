#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "model/blocks/blocks.h"

namespace hearth {
namespace {

// Slows the pairs that turn less than once in the original context, keeps the fast ones, and blends in between.
void apply_yarn(const Builder& model, const RopeOptions& options, double factor, Rope& rope) {
  const int original = model.size("rope.scaling.original_context_length", model.size("context_length"));
  const auto pair_with_turns = [&](double turns) {
    return options.dimensions * std::log(original / (2 * std::numbers::pi * turns)) / (2 * std::log(options.base));
  };
  double low = pair_with_turns(model.number("rope.scaling.yarn_beta_fast", 32));
  double high = pair_with_turns(model.number("rope.scaling.yarn_beta_slow", 1));
  // llama.cpp always rounds. This key is ours: it carries a checkpoint's "truncate": false.
  if (model.count("rope.scaling.yarn_truncate", 1) != 0) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, options.dimensions - 1.0);
  for (size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
    const double ramp = std::clamp((static_cast<double>(pair) - low) / std::max(0.001, high - low), 0.0, 1.0);
    rope.frequencies[pair] = static_cast<float>(rope.frequencies[pair] * (1 - ramp + ramp / factor));
  }
  const double growth = 0.1 * std::log(std::max(factor, 1.0));
  rope.magnitude *=
      static_cast<float>((1 + growth) / (1 + growth * model.number("rope.scaling.yarn_log_multiplier", 0)));
}

}  // namespace

RopeOptions read_rope_options(Builder& model, int head_size) {
  RopeOptions options{model.size("rope.dimension_count", head_size), model.number("rope.freq_base", 10000)};
  options.scaled = true;
  if (model.has("rope_freqs.weight")) options.divisors = model.floats("rope_freqs.weight", {options.dimensions / 2});
  return options;
}

Rope make_rope(const Builder& model, const RopeOptions& options) {
  if (options.base <= 1) fail("the model's RoPE base is {}; it must be above 1", options.base);
  const std::string scaling = options.scaled ? model.text("rope.scaling.type", "linear") : "none";
  if (scaling != "none" && scaling != "linear" && scaling != "yarn") {
    fail("RoPE scaling of type '{}' is not supported, only linear and yarn", scaling);
  }
  float factor = model.number("rope.scaling.factor", model.number("rope.scale_linear", 1));
  if (scaling == "none" || factor <= 0) factor = 1;

  Rope rope{.adjacent = options.adjacent, .magnitude = model.number("rope.scaling.attn_factor", 1)};
  for (int pair = 0; pair < options.dimensions / 2; ++pair) {
    double frequency = std::pow(static_cast<double>(options.base), -2.0 * pair / options.dimensions);
    if (!options.divisors.empty()) frequency /= options.divisors[pair];
    rope.frequencies.push_back(static_cast<float>(scaling == "linear" ? frequency / factor : frequency));
  }
  if (scaling == "yarn") apply_yarn(model, options, factor, rope);
  return rope;
}

}  // namespace hearth
