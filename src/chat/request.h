#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "chat/part.h"
#include "chat/reasoning.h"
#include "chat/speaker.h"
#include "engine/engine.h"

// What the terminal and every protocol ask for, and what they get back.
namespace hearth {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // JSON text; in a history it may be empty or cut off

  bool operator==(const ToolCall&) const = default;
};

struct Message {
  Speaker speaker = Speaker::user;
  std::string content;
  std::string reasoning;             // an assistant's
  std::vector<ToolCall> tool_calls;  // an assistant's
  std::string tool_call_id;          // a tool's: the call that it answers, if the client says
  std::string tool_name;             // likewise
  int images = 0;                    // left out. The newest user message is refused for it; others get a line.
};

struct Tool {
  std::string name;
  std::string description;
  std::string parameters;  // a JSON Schema, or empty
};

struct ToolChoice {
  enum class Mode : uint8_t { automatic, none, required };

  Mode mode = Mode::automatic;
  std::vector<std::string> names;  // if there are any, only these tools may be called
  bool parallel = true;            // whether an answer may hold several calls
};

// Messages may come in any order and number, whatever the template demands.
struct Conversation {
  std::vector<Message> messages;   // a last one from the assistant is continued
  std::string template_variables;  // a JSON object such as {"enable_thinking": false}, or empty
  std::vector<Tool> tools;
  ToolChoice tool_choice;
  Reasoning reasoning;
  bool open_answer = true;  // false: the prompt ends with the last message, whoever wrote it
};

using Prompt = std::variant<Conversation, std::vector<Token>>;  // tokens are taken as they are

// What the answer's text must look like. Thoughts stay free, and tools may still be called in its place.
struct ResponseFormat {
  enum class Kind : uint8_t { free, json_schema, gbnf };

  Kind kind = Kind::free;
  std::string source;  // an empty schema stands for any JSON object
};

struct Request {
  Prompt prompt;
  SamplingSettings sampling;
  std::vector<LogitBias> biases;
  std::vector<std::string> stop;    // the text ends before the first of these; thoughts and calls are not searched
  int max_tokens = -1;              // -1: until the context is full
  bool ignore_eos = false;          // bans the tokens that end an answer, until a grammar leaves no other
  std::optional<int> top_logprobs;  // this and the next five are as in TokenRequest
  bool logprobs_after_sampling = false;
  bool cache_prompt = true;
  std::optional<int> most_guesses;
  int slot = -1;
  Pooling pooling = Pooling::last;
  ResponseFormat format;
  // Drops the oldest turns of a conversation that leaves too little room for an answer. System messages and the newest
  // turn stay. The cut moves seldom as the conversation grows, so that the cache keeps serving.
  bool truncate = false;
};

// Each token gives one event or more, and comes with the last of them. Events without a token may end the answer.
struct Event {
  // Valid UTF-8 without any part of a stop string or marker. An event with none only carries its token.
  std::string text;
  std::optional<GeneratedToken> token;
  Part part = Part::text;
  std::string call_id;  // with Part::call
};

// Adds an event to the assistant's message that it is part of.
void append(Message& answer, const Event& event);

// tool_calls: the turn ended after one whole call or more.
enum class Finish : uint8_t { running, end_of_turn, stop_string, max_tokens, context_full, cancelled, tool_calls };

struct Outcome {
  Finish finish = Finish::running;
  std::string stop_string;  // the one that was met
  GenerationStats stats;
  int thought_tokens = 0;    // of the generated ones
  int dropped_messages = 0;  // by Request::truncate; known from the start
};

}  // namespace hearth
