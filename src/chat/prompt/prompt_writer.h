#pragma once

#include <string>
#include <vector>

#include "chat/prompt/chat_format.h"
#include "chat/reading/answer_reader.h"
#include "chat/request.h"
#include "text/shield.h"

namespace hearth {

struct WrittenPrompt {
  std::string text;  // for Tokenizer::encode_shielded: only the template's own text can spell a marker
  AnswerPlace place = AnswerPlace::boundary;
  bool has_thought = false;         // the answer's thought is over, or was never to be
  std::string begun_text;           // of an answer that is continued
  Reasoning reasoning;              // in force
  std::vector<size_t> shared_ends;  // lengths of text, marks left out, that later prompts are likely to repeat; rising
};

// Puts conversations through a model's template. Any thread may call it.
class PromptWriter {
 public:
  PromptWriter(const ChatFormat& format, const ChatSettings& settings, const Vocabulary& vocabulary);

  WrittenPrompt write(const Conversation& conversation, const Toolset& tools) const;

 private:
  jinja::Value shielded(const jinja::Value& value) const;
  Turn turn_of(const Message& message, bool has_tools) const;
  jinja::Dict variables_of(const Conversation& conversation, Reasoning& reasoning) const;
  jinja::Value tool_values(const Toolset& tools, bool plain) const;
  std::string render(const std::vector<Turn>& turns, const Toolset& tools, const jinja::Dict& variables,
                     bool all_thoughts, bool open_answer) const;
  size_t find_place(WrittenPrompt& prompt) const;
  void begin_answer(const Turn& begun, WrittenPrompt& prompt) const;

  const ChatFormat& format_;
  const ChatSettings& settings_;
  Shield shield_;
  Shield answer_shield_;  // leaves call markers alone
};

}  // namespace hearth
