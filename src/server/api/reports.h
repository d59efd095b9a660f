#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "chat/request.h"
#include "server/json_text.h"
#include "server/json_value.h"
#include "text/vocabulary.h"

// What the protocols' answers share.
namespace hearth::api {

std::string new_id(std::string_view prefix);

std::optional<JsonValue> whole_arguments(std::string_view text);  // nothing if the call was cut off

JsonObject timings_json(const GenerationStats& stats);
JsonObject sampling_json(const SamplingSettings& sampling);
JsonObject settings_json(const Request& request, const SamplingSettings& in_force);
JsonText bytes_json(std::string_view bytes);
JsonList logprobs_json(std::span<const GeneratedToken> tokens, const Vocabulary& vocabulary,
                       bool as_probabilities = false);

inline std::span<const GeneratedToken> tokens_of(const Event& event) {
  return event.token ? std::span(&*event.token, 1) : std::span<const GeneratedToken>();
}

void log_timings(const GenerationStats& stats);  // in llama-server's words, which scripts search for

}  // namespace hearth::api
