#pragma once

#include <functional>
#include <string>
#include <vector>

#include "chat/translator.h"
#include "format/model_file.h"

namespace hearth {

using Strings = std::vector<std::string>;

inline const std::vector<Tool> kTools = {
    {"peek", "Reads a file.",
     R"({"type":"object","properties":{"path":{"type":"string"},"lines":{"type":"integer"}},"required":["path"]})"},
    {"put", "Writes a file.",
     R"({"type":"object","properties":{"path":{"type":"string"},"text":{"type":"string"},"append":{"type":"boolean"}},)"
     R"("required":["path","text"]})"}};
inline const Message kCall{Speaker::assistant, "", "", {{"c1", "peek", R"({"path":"a.txt"})"}}};
inline const Message kResult{.speaker = Speaker::tool, .content = "alpha", .tool_call_id = "c1"};

// A built-in template for each dialect.
inline const Strings kFamilies = {"gemma4", "qwen3.5",           "qwen3",       "gpt-oss",
                                  "lfm2",   "mistral-reasoning", "granite-4.1", "llama3"};

inline Request asking(std::vector<Tool> tools = kTools, ToolChoice choice = {}, Reasoning reasoning = {}) {
  return {Conversation{{{Speaker::user, "Go."}}, "", std::move(tools), std::move(choice), std::move(reasoning)}};
}

struct Said {
  Message message{Speaker::assistant};
  std::vector<Event> events;
  std::vector<Token> tokens;
  Finish finish = Finish::running;
  int thought_tokens = 0;
  int refusals = 0;  // of tokens that the model wanted

  std::string summary() const;  // thought|text|name{arguments}...
};

enum class Spelled : bool { no, yes };

// All of a model but its weights. Its vocabulary has the bytes, `words`, and unless `spelled` every family's markers.
class TestModel {
 public:
  explicit TestModel(const std::string& chat_template, const Strings& words = {}, Spelled spelled = Spelled::no);

  // Each piece as one token if there is such a token, and otherwise as markers and bytes.
  std::vector<Token> tokens(const Strings& pieces) const;

  // Only reads the tokens. The end of the turn follows them, or else the token limit.
  Said read(const std::vector<Token>& tokens, const Request& request = asking(), bool cut_off = false) const;

  // Picks the best of `logits` that the constraint allows, until the end of the turn or `limit` tokens.
  using Logits = std::function<void(Token last, std::span<float> logits)>;
  Said generate(const Request& request, const Logits& logits, int limit) const;

  // Wants to say `pieces` and end its turn. Where that is refused it takes what ends things soonest, and tries again.
  Said say(const Strings& pieces, const Request& request = asking()) const;

  ModelFile file;
  Tokenizer tokenizer{file};
  Translator translator;
};

// The text of a published template, or empty if they are absent.
std::string published(const std::string& name);
Strings published_names();

}  // namespace hearth
