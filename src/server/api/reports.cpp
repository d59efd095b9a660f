#include "server/api/reports.h"

#include <fmt/format.h>

#include <cmath>
#include <random>

#include "base/log.h"

namespace hearth::api {
namespace {

// As in llama-server, the answer's count includes the first token although its time belongs to the prompt.
struct Phase {
  int tokens;
  double ms;

  double ms_per_token() const { return tokens > 0 ? ms / tokens : 0; }
  double per_second() const { return ms > 0 ? 1e3 * tokens / ms : 0; }

  std::string describe() const {
    return fmt::format("eval time = {:10.2f} ms / {:5} tokens ({:8.2f} ms per token, {:8.2f} tokens per second)", ms,
                       tokens, ms_per_token(), per_second());
  }
};

std::pair<Phase, Phase> phases_of(const GenerationStats& stats) {
  return {{stats.prompt_tokens - stats.cached_tokens, stats.prompt_seconds * 1e3},
          {stats.generated_tokens, stats.generation_seconds * 1e3}};
}

}  // namespace

std::string new_id(std::string_view prefix) {
  thread_local std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

std::optional<JsonValue> whole_arguments(std::string_view text) {
  try {
    return JsonValue::parse_object(text);
  } catch (const Error&) {
    return std::nullopt;
  }
}

JsonObject timings_json(const GenerationStats& stats) {
  const auto [prompt, answer] = phases_of(stats);
  JsonObject timings{{"cache_n", stats.cached_tokens},
                     {"prompt_n", prompt.tokens},
                     {"prompt_ms", prompt.ms},
                     {"prompt_per_token_ms", prompt.ms_per_token()},
                     {"prompt_per_second", prompt.per_second()},
                     {"predicted_n", answer.tokens},
                     {"predicted_ms", answer.ms},
                     {"predicted_per_token_ms", answer.ms_per_token()},
                     {"predicted_per_second", answer.per_second()}};
  if (stats.guesses > 0) timings.add("draft_n", stats.guesses).add("draft_n_accepted", stats.right_guesses);
  return timings;
}

JsonObject sampling_json(const SamplingSettings& sampling) {
  JsonObject settings;
  for (const SamplingField& field : sampling_fields()) {
    std::visit([&](auto member) { settings.add(field.name, sampling.*member); }, field.member);
  }
  return settings;
}

JsonObject settings_json(const Request& request, const SamplingSettings& in_force) {
  JsonList biases;
  for (const auto& [token, bias] : request.biases) biases.add(JsonObject{{"token", token}, {"bias", bias}});
  return sampling_json(in_force).add_all({{"n_predict", request.max_tokens},
                                          {"max_tokens", request.max_tokens},
                                          {"n_probs", request.top_logprobs.value_or(0)},
                                          {"post_sampling_probs", request.logprobs_after_sampling},
                                          {"logit_bias", biases},
                                          {"ignore_eos", request.ignore_eos},
                                          {"stop", request.stop}});
}

JsonText bytes_json(std::string_view bytes) { return std::vector<uint8_t>(bytes.begin(), bytes.end()); }

JsonList logprobs_json(std::span<const GeneratedToken> tokens, const Vocabulary& vocabulary, bool as_probabilities) {
  const auto entry = [&](Token token, float logprob) -> JsonObject {
    const std::string_view piece = vocabulary.piece(token);
    // JSON has no infinity; this is what OpenAI sends for an impossible token.
    const float value = as_probabilities ? std::exp(logprob) : std::max(logprob, -9999.0F);
    return {
        {"id", token}, {"token", piece}, {"bytes", bytes_json(piece)}, {as_probabilities ? "prob" : "logprob", value}};
  };
  JsonList entries;
  for (const GeneratedToken& token : tokens) {
    JsonList top;
    for (const TokenLogprob& other : token.top) top.add(entry(other.token, other.logprob));
    entries.add(entry(token.token, token.logprob).add(as_probabilities ? "top_probs" : "top_logprobs", top));
  }
  return entries;
}

void log_timings(const GenerationStats& stats) {
  const auto [prompt, answer] = phases_of(stats);
  std::string lines = fmt::format(
      "prompt {}\n       {}\n      total time = {:10.2f} ms / {:5} tokens, after {} from the cache", prompt.describe(),
      answer.describe(), prompt.ms + answer.ms, prompt.tokens + answer.tokens, stats.cached_tokens);
  if (stats.guesses > 0) {
    lines += fmt::format("\ndraft acceptance = {:.5f} ({:5} accepted / {:5} generated)",
                         1.0 * stats.right_guesses / stats.guesses, stats.right_guesses, stats.guesses);
  }
  log_info("{}", lines);  // at once, so that no other request's lines come between
}

}  // namespace hearth::api
