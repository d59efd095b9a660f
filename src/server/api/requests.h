#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/request.h"
#include "server/api/routes.h"

// From JSON to requests. A field of the wrong type fails by name; a null one is absent; an unknown one is ignored.
namespace hearth::api {

using Json = nlohmann::json;

constexpr int kMaxJsonDepth = 64;
constexpr size_t kMaxJsonValues = size_t{1} << 21;
constexpr size_t kMaxBiases = size_t{1} << 18;
constexpr size_t kMaxChoices = 128;  // prompts times `n`

// What one HTTP request asks for.
struct Order {
  Request options;  // without a prompt
  std::vector<Prompt> prompts;
  int choices_per_prompt = 1;
  bool stream = false;
};

Json parse_body(std::string_view body);  // an object

const Json& field(const Json& object, const char* name);  // null if it is missing, or `object` is none
bool flag_field(const Json& object, const char* name, bool fallback);
std::optional<int> integer_field(const Json& object, const char* name);
std::string text_field(const Json& object, const char* name);

Conversation read_conversation(const Json& body, const Call& call);

// Text, token ids or a list of both. Only text at the very start can get a BOS.
std::vector<Token> read_tokens(const Json& value, const Tokenizer& tokenizer, Controls controls, bool add_bos);

// Everything but the prompts and the log-probabilities. Fails on a feature that Hearth lacks.
Order read_order(const Json& body, const Call& call);

std::vector<Prompt> read_prompts(const Json& body, const Tokenizer& tokenizer);

}  // namespace hearth::api
