#include "server/api/requests.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

namespace hearth::api {
namespace {

// Each with the value that switches it off. Answering without one of these would mislead the client.
constexpr std::pair<const char*, std::string_view> kUnsupported[] = {
    {"functions", "[]"},
    {"echo", "false"},
    {"best_of", "1"},
    {"lora", "[]"},
};

float to_float(double value) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  return static_cast<float>(std::clamp(value, -kLargest, kLargest));
}

std::vector<std::string> read_texts(const JsonValue& given) {
  std::vector<std::string> texts;
  for (const JsonValue& each : given.one_or_more()) texts.push_back(each.text());
  return texts;
}

void read_value(const JsonValue& given, std::optional<float>& value) { value = to_float(*given.number()); }
void read_value(const JsonValue& given, std::optional<int>& value) { value = given.integer(); }
void read_value(const JsonValue& given, std::optional<int64_t>& value) { value = given.long_integer(); }
void read_value(const JsonValue& given, std::optional<std::vector<std::string>>& value) {
  value = given.is_text() && given.name() == "samplers" ? samplers_from_letters(given.text()) : read_texts(given);
}

void read_sampling(const JsonValue& fields, SamplingSettings& sampling) {
  for (const SamplingField& field : sampling_fields()) {
    const JsonValue& given = fields[field.name];
    if (!given.is_null()) std::visit([&](auto member) { read_value(given, sampling.*member); }, field.member);
  }
  if (sampling.seed == UINT32_MAX) sampling.seed = -1;  // llama.cpp's clients send its unsigned -1
}

void read_token_limit(const JsonValue& limit, Request& request) {
  if (const std::optional<int> tokens = limit.integer(); tokens >= 0) request.max_tokens = *tokens;
}

std::vector<LogitBias> read_biases(const JsonValue& given, const Tokenizer& tokenizer) {
  std::vector<LogitBias> biases;
  const auto add = [&](const std::vector<Token>& tokens, const JsonValue& amount) {
    const bool bans = amount.is_flag() && !*amount.flag();
    if (!bans && !amount.is_number()) fail("each bias in \"logit_bias\" must be a number or false");
    for (const Token token : tokens) biases.push_back({token, bans ? -INFINITY : to_float(*amount.number())});
    if (biases.size() > kMaxBiases) fail("\"logit_bias\" names more than {} tokens", kMaxBiases);
  };
  if (given.is_object()) {
    for (const JsonValue& amount : given.members()) {
      const std::string& key = amount.name();
      Token token = 0;
      const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
      const bool is_id = error == std::errc() && end == key.data() + key.size();
      add(is_id ? std::vector{token} : tokenizer.encode(key, Controls::as_text), amount);
    }
    return biases;
  }
  for (const JsonValue& pair : given.items()) {
    if (!pair.is_list() || pair.items().size() != 2) given.must_be("a list of [token or text, bias]");
    add(read_tokens(pair.items()[0], tokenizer, Controls::as_text, false), pair.items()[1]);
  }
  return biases;
}

ResponseFormat schema_format(const JsonValue& schema) {
  if (!schema.is_object()) schema.must_be("a JSON Schema object");
  return {ResponseFormat::Kind::json_schema, schema.dump()};
}

void read_constraint(const JsonValue& body, Request& request) {
  const JsonValue &format = body["response_format"], &schema = body["json_schema"];
  const std::string& grammar = body["grammar"].text();
  const bool has_format = !format["type"].is_null() && !format["type"].is("text");
  if (has_format + !schema.is_null() + !grammar.empty() > 1) {
    fail(R"(only one of "response_format", "json_schema" and "grammar" may be given)");
  }
  read_response_format(format, request);
  if (!schema.is_null()) request.format = schema_format(schema);
  if (!grammar.empty()) request.format = {ResponseFormat::Kind::gbnf, grammar};
}

}  // namespace

Order read_order(const Call& call) {
  const JsonValue& body = call.body;
  for (const auto& [name, off] : kUnsupported) {
    if (!body[name].is_null() && body[name].dump() != off) fail("\"{}\" is not supported", name);
  }
  Order order{.options = call.settings.defaults,
              .choices_per_prompt = body["n"].or_else(body["n_cmpl"]).integer().value_or(1),
              .stream = body["stream"].flag().value_or(false),
              .wants_progress = body["return_progress"].flag().value_or(false),
              .wants_timings = body["timings_per_token"].flag().value_or(false),
              .ping_seconds = body["sse_ping_interval"].integer().value_or(call.settings.ping_seconds)};
  if (order.choices_per_prompt < 1) fail("\"n\" must be 1 or more");

  Request& request = order.options;
  read_sampling(body, request.sampling);
  read_constraint(body, request);
  for (const char* name : {"max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"}) {
    read_token_limit(body[name], request);
  }
  if (!body["logit_bias"].is_null()) request.biases = read_biases(body["logit_bias"], call.chat().tokenizer());
  if (const JsonValue& stops = body["stop"].or_else(body["stop_sequences"]); !stops.is_null()) {
    request.stop = read_texts(stops);
  }
  request.ignore_eos = body["ignore_eos"].flag().value_or(request.ignore_eos);
  request.logprobs_after_sampling = body["post_sampling_probs"].flag().value_or(false);
  request.cache_prompt = body["cache_prompt"].flag().value_or(request.cache_prompt);
  request.slot = body["id_slot"].integer().value_or(-1);
  request.most_guesses = body["speculative.n_max"].integer();
  return order;
}

void read_ollama_options(const JsonValue& options, Request& request) {
  read_sampling(options, request.sampling);
  read_token_limit(options["num_predict"], request);
  if (!options["stop"].is_null()) request.stop = read_texts(options["stop"]);
  request.most_guesses = options["draft_num_predict"].integer();
}

std::optional<int> read_top_logprobs(const JsonValue& body) {
  const int top = body["top_logprobs"].integer().value_or(0);
  if (body["logprobs"].flag() == true) return top;
  if (top > 0) fail(R"("top_logprobs" needs "logprobs": true)");
  return std::nullopt;
}

void read_response_format(const JsonValue& format, Request& request) {
  const std::string& type = format["type"].text();
  const JsonValue& schema = format["json_schema"]["schema"].or_else(format["schema"]);
  if (type != "json_object" && type != "json_schema") {
    if (type != "text" && !format.members().empty()) format.must_be("of the type text, json_object or json_schema");
  } else if (!schema.is_null()) {
    request.format = schema_format(schema);
  } else if (type == "json_object") {
    request.format = {ResponseFormat::Kind::json_schema};
  } else {
    fail("{:?} has the type json_schema but no \"schema\"", format.name());
  }
}

std::vector<Token> read_tokens(const JsonValue& value, const Tokenizer& tokenizer, Controls controls, bool add_bos) {
  std::vector<Token> tokens;
  for (const JsonValue& given : value.one_or_more()) {
    if (given.is_object() && given.has("multimodal_data")) fail("\"multimodal_data\" is not supported: only text is");
    const JsonValue& part = given.is_object() ? given["prompt_string"] : given;
    if (part.is_text()) {
      const std::vector<Token> encoded = tokenizer.encode(part.text(), controls);
      tokens.insert(tokens.end(), encoded.begin(), encoded.end());
      if (add_bos) tokenizer.add_bos(tokens);
    } else if (part.is_number()) {
      tokens.push_back(*part.integer());
    } else {
      value.must_be("text or token ids");
    }
    add_bos = false;
  }
  return tokens;
}

std::vector<Prompt> read_prompts(const JsonValue& value, const char* name, const Tokenizer& tokenizer, size_t most) {
  std::span<const JsonValue> each = value.one_or_more();
  if (each.empty()) fail("\"{}\" is required", name);
  if (std::ranges::any_of(each, &JsonValue::is_number)) each = {&value, 1};
  if (each.size() > most) fail("\"{}\" holds more than {} prompts", name, most);
  std::vector<Prompt> prompts;
  for (const JsonValue& one : each) prompts.emplace_back(read_tokens(one, tokenizer, Controls::as_tokens, true));
  return prompts;
}

}  // namespace hearth::api
