#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/engine.h"

// What the terminal and every protocol ask for, and what they get back.
namespace hearth {

enum class Speaker : uint8_t { system, user, assistant, tool };

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // JSON text
};

struct Message {
  Speaker speaker = Speaker::user;
  std::string content;
  std::string reasoning;             // an assistant's
  std::vector<ToolCall> tool_calls;  // an assistant's
  std::string tool_call_id;          // a tool's: the call that it answers
};

struct Conversation {
  std::vector<Message> messages;   // a last one from the assistant is continued
  std::string template_variables;  // a JSON object such as {"enable_thinking": false}, or empty
};

using Prompt = std::variant<Conversation, std::vector<Token>>;  // tokens are taken as they are

struct Request {
  Prompt prompt;
  SamplingSettings sampling;
  std::vector<LogitBias> biases;
  std::vector<std::string> stop;    // the answer ends before the first of these
  int max_tokens = -1;              // -1: until the context is full
  bool ignore_eos = false;          // bans the tokens that end an answer
  std::optional<int> top_logprobs;  // as in TokenRequest
  bool cache_prompt = true;
};

// There is one event for each token, and perhaps a last one for text that was held back.
struct Event {
  // Valid UTF-8 without any part of a stop string. Empty while a character or a possible stop string is incomplete.
  std::string text;
  std::optional<GeneratedToken> token;
};

enum class Finish : uint8_t { running, end_of_turn, stop_string, max_tokens, context_full, cancelled };

struct Outcome {
  Finish finish = Finish::running;
  std::string stop_string;  // the one that was met
  GenerationStats stats;
};

}  // namespace hearth
