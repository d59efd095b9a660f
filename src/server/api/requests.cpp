#include "server/api/requests.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

namespace hearth::api {
namespace {

// Each with the value that switches it off, as JSON. Answering without one of these would mislead the client.
constexpr std::pair<const char*, std::string_view> kUnsupported[] = {
    {"tools", "[]"},
    {"functions", "[]"},
    {"response_format", R"({"type":"text"})"},
    {"grammar", R"("")"},
    {"json_schema", "null"},
    {"thinking_budget_tokens", "-1"},
    {"reasoning_budget_tokens", "-1"},
    {"typical_p", "1"},
    {"top_n_sigma", "-1"},
    {"dynatemp_range", "0"},
    {"xtc_probability", "0"},
    {"dry_multiplier", "0"},
    {"mirostat", "0"},
    {"post_sampling_probs", "false"},
    {"echo", "false"},
    {"suffix", R"("")"},
    {"best_of", "1"},
    {"lora", "[]"},
};

// Ahead of parsing, which would spend 16 bytes or more on each value and recurse when it copies them.
void check_shape(std::string_view body) {
  int depth = 0;
  size_t values = 0;
  bool in_string = false;
  for (size_t i = 0; i < body.size(); ++i) {
    const char c = body[i];
    if (c == '\\') ++i;
    if (c == '"') in_string = !in_string;
    if (in_string) continue;
    const bool opens = c == '[' || c == '{';
    depth += opens - (c == ']' || c == '}');
    values += opens || c == ',';
    if (depth > kMaxJsonDepth) fail("the request's JSON is nested more than {} deep", kMaxJsonDepth);
    if (values > kMaxJsonValues) fail("the request's JSON has more than {} values", kMaxJsonValues);
  }
}

void refuse_unsupported(const Json& body) {
  for (const auto& [name, off] : kUnsupported) {
    const Json& value = field(body, name);
    if (!value.is_null() && value != Json::parse(off)) fail("\"{}\" is not supported yet", name);
  }
  if (const Json& choice = field(body, "tool_choice"); !choice.is_null() && choice != "auto" && choice != "none") {
    fail("\"tool_choice\" is not supported yet");
  }
}

int to_integer(const Json& value, const char* name) {
  const double number = value.is_number() ? value.get<double>() : NAN;
  if (number != std::trunc(number)) fail("\"{}\" must be an integer", name);
  return static_cast<int>(std::clamp<double>(number, std::numeric_limits<int>::min(), std::numeric_limits<int>::max()));
}

float to_float(const Json& value, const char* name) {
  if (!value.is_number()) fail("\"{}\" must be a number", name);
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value.get<double>(), -kLargest, kLargest));
}

std::optional<float> number_field(const Json& object, const char* name) {
  const Json& value = field(object, name);
  return value.is_null() ? std::nullopt : std::optional(to_float(value, name));
}

const Json& list_field(const Json& object, const char* name) {
  const Json& value = field(object, name);
  if (!value.is_null() && !value.is_array()) fail("\"{}\" must be a list", name);
  return value;
}

std::optional<int64_t> read_seed(const Json& body) {
  const Json& seed = field(body, "seed");
  if (seed.is_null()) return std::nullopt;
  if (!seed.is_number_integer()) return to_integer(seed, "seed");
  return seed == UINT32_MAX ? -1 : seed.get<int64_t>();  // llama.cpp's clients send its unsigned -1
}

std::vector<std::string> read_stops(const Json& body) {
  std::vector<std::string> stops;
  for (const Json& stop : field(body, "stop")) {  // a string iterates as a list of itself
    if (!stop.is_string()) fail("\"stop\" must be a string or a list of strings");
    stops.push_back(stop.get<std::string>());
  }
  return stops;
}

std::vector<LogitBias> read_biases(const Json& body, const Tokenizer& tokenizer) {
  std::vector<LogitBias> biases;
  const auto add = [&](const Json& target, const Json& amount) {
    const float bias = amount == false ? -INFINITY : to_float(amount, "logit_bias");
    for (const Token token : read_tokens(target, tokenizer, Controls::as_text, false)) biases.push_back({token, bias});
    if (biases.size() > kMaxBiases) fail("\"logit_bias\" names more than {} tokens", kMaxBiases);
  };
  if (const Json& given = field(body, "logit_bias"); given.is_object()) {
    for (const auto& [key, amount] : given.get_ref<const Json::object_t&>()) {
      Token token = 0;
      const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
      add(error == std::errc() && end == key.data() + key.size() ? Json(token) : Json(key), amount);
    }
    return biases;
  }
  for (const Json& pair : list_field(body, "logit_bias")) {
    if (!pair.is_array() || pair.size() != 2) fail("each entry of \"logit_bias\" must be [token or text, bias]");
    add(pair[0], pair[1]);
  }
  return biases;
}

Speaker read_speaker(const Json& message) {
  const std::string role = text_field(message, "role");
  if (role == "system" || role == "developer") return Speaker::system;
  if (role == "user") return Speaker::user;
  if (role == "assistant") return Speaker::assistant;
  if (role == "tool") return Speaker::tool;
  fail("a message's \"role\" must be system, developer, user, assistant or tool");
}

std::string read_content(const Json& message) {
  const Json& parts = field(message, "content");
  if (!parts.is_array()) return text_field(message, "content");
  std::string content;
  for (const Json& part : parts) {
    const std::string type = text_field(part, "type");
    if (type != "text") fail("content of the type {:?} is not supported; only text is", type.substr(0, 40));
    if (&part != &parts.front()) content += '\n';
    content += text_field(part, "text");
  }
  return content;
}

Message read_message(const Json& given) {
  Message message{.speaker = read_speaker(given),
                  .content = read_content(given),
                  .reasoning = text_field(given, "reasoning_content"),
                  .tool_call_id = text_field(given, "tool_call_id")};
  if (message.speaker != Speaker::assistant && !given.contains("content")) fail("a message has no \"content\"");
  for (const Json& call : list_field(given, "tool_calls")) {
    const Json& function = field(call, "function");
    const Json& arguments = field(function, "arguments");
    message.tool_calls.push_back({text_field(call, "id"), text_field(function, "name"),
                                  arguments.is_object() ? arguments.dump() : text_field(function, "arguments")});
  }
  return message;
}

std::string read_template_variables(const Json& body, const std::string& defaults) {
  Json variables = defaults.empty() ? Json::object() : Json::parse(defaults);
  if (const Json& given = field(body, "chat_template_kwargs"); !given.is_null()) {
    if (!given.is_object()) fail("\"chat_template_kwargs\" must be an object");
    variables.update(given);
  }
  const std::string effort = text_field(body, "reasoning_effort");
  if (effort == "none") {
    variables["enable_thinking"] = false;
  } else if (!effort.empty()) {
    variables["reasoning_effort"] = effort;
  }
  return variables.dump();
}

}  // namespace

Json parse_body(std::string_view body) {
  check_shape(body);
  try {
    Json parsed = Json::parse(body);
    if (!parsed.is_object()) fail("the request's body must be a JSON object");
    return parsed;
  } catch (const Json::exception& error) {
    fail("the request's body is not valid JSON: {:.200}", error.what());
  }
}

const Json& field(const Json& object, const char* name) {
  static const Json kNull;
  const auto found = object.find(name);
  return found == object.end() ? kNull : *found;
}

bool flag_field(const Json& object, const char* name, bool fallback) {
  const Json& value = field(object, name);
  if (!value.is_null() && !value.is_boolean()) fail("\"{}\" must be true or false", name);
  return value.is_null() ? fallback : value.get<bool>();
}

std::optional<int> integer_field(const Json& object, const char* name) {
  const Json& value = field(object, name);
  return value.is_null() ? std::nullopt : std::optional(to_integer(value, name));
}

std::string text_field(const Json& object, const char* name) {
  const Json& value = field(object, name);
  if (!value.is_null() && !value.is_string()) fail("\"{}\" must be a string", name);
  return value.is_null() ? "" : value.get<std::string>();
}

Conversation read_conversation(const Json& body, const Call& call) {
  refuse_unsupported(body);
  Conversation conversation{.template_variables = read_template_variables(body, call.settings.template_variables)};
  for (const Json& message : list_field(body, "messages")) conversation.messages.push_back(read_message(message));
  if (conversation.messages.empty()) fail("\"messages\" must hold at least one message");
  return conversation;
}

std::vector<Token> read_tokens(const Json& value, const Tokenizer& tokenizer, Controls controls, bool add_bos) {
  if (value.is_object()) fail("expected text or token ids, found an object");
  std::vector<Token> tokens;
  for (const Json& part : value) {
    if (part.is_string()) {
      const std::vector<Token> encoded = tokenizer.encode(part.get_ref<const std::string&>(), controls);
      tokens.insert(tokens.end(), encoded.begin(), encoded.end());
      if (add_bos) tokenizer.add_bos(tokens);
    } else {
      tokens.push_back(to_integer(part, "token"));
    }
    add_bos = false;
  }
  return tokens;
}

Order read_order(const Json& body, const Call& call) {
  refuse_unsupported(body);
  Request request{.sampling = {.temperature = number_field(body, "temperature"),
                               .top_k = integer_field(body, "top_k"),
                               .top_p = number_field(body, "top_p"),
                               .min_p = number_field(body, "min_p"),
                               .repeat_penalty = number_field(body, "repeat_penalty"),
                               .presence_penalty = number_field(body, "presence_penalty"),
                               .frequency_penalty = number_field(body, "frequency_penalty"),
                               .repeat_last_n = integer_field(body, "repeat_last_n"),
                               .seed = read_seed(body)},
                  .biases = read_biases(body, call.model.chat->tokenizer()),
                  .stop = read_stops(body),
                  .ignore_eos = flag_field(body, "ignore_eos", false),
                  .cache_prompt = flag_field(body, "cache_prompt", true)};
  for (const char* name : {"max_tokens", "max_completion_tokens", "n_predict"}) {
    request.max_tokens = integer_field(body, name).value_or(request.max_tokens);
  }
  if (request.max_tokens < 0) request.max_tokens = call.settings.max_tokens;
  const int choices = integer_field(body, "n").value_or(1);
  if (choices < 1) fail("\"n\" must be 1 or more");
  return {std::move(request), {}, choices, flag_field(body, "stream", false)};
}

std::vector<Prompt> read_prompts(const Json& body, const Tokenizer& tokenizer) {
  const Json& prompt = field(body, "prompt");
  if (prompt.empty()) fail("\"prompt\" is required");
  const bool several = prompt.is_array() && std::none_of(prompt.begin(), prompt.end(), std::mem_fn(&Json::is_number));
  if (several && prompt.size() > kMaxChoices) fail("there are more than {} prompts", kMaxChoices);
  std::vector<Prompt> prompts;
  for (size_t i = 0; i < (several ? prompt.size() : 1); ++i) {
    prompts.emplace_back(read_tokens(several ? prompt[i] : prompt, tokenizer, Controls::as_tokens, true));
  }
  return prompts;
}

}  // namespace hearth::api
