#pragma once

#include <optional>
#include <vector>

#include "server/api/routes.h"

// What the protocols' requests share, but for conversations. An unknown field is ignored.
namespace hearth::api {

constexpr size_t kMaxBiases = size_t{1} << 18;
constexpr size_t kMaxChoices = 128;  // prompts times `n`

// What one HTTP request asks for.
struct Order {
  Request options;  // without a prompt
  std::vector<Prompt> prompts;
  int choices_per_prompt = 1;
  bool stream = false;
  bool wants_progress = false;  // of the prompt, in a stream
  bool wants_timings = false;   // with each piece of a stream
  int ping_seconds = 0;
};

// The server's defaults beneath llama-server's fields, which every protocol but Ollama's takes beside its own. Leaves
// out the prompts and the log-probabilities. Fails on a feature that Hearth lacks.
Order read_order(const Call& call);

void read_ollama_options(const JsonValue& options, Request& request);

std::optional<int> read_top_logprobs(const JsonValue& body);  // from the flag "logprobs" and "top_logprobs"

// {"type": "text"}, "json_object" or "json_schema", with the schema where any of the protocols puts it.
void read_response_format(const JsonValue& format, Request& request);

// Text, token ids or a list of both. Only text at the very start can get a BOS.
std::vector<Token> read_tokens(const JsonValue& value, const Tokenizer& tokenizer, Controls controls, bool add_bos);

// One prompt as read_tokens() takes it, or a list of at most `most`. `name` is for the messages.
std::vector<Prompt> read_prompts(const JsonValue& value, const char* name, const Tokenizer& tokenizer, size_t most);

}  // namespace hearth::api
