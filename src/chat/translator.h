#pragma once

#include <memory>

#include "chat/answer_grammars.h"
#include "chat/prompt/prompt_writer.h"
#include "chat/reading/event_maker.h"
#include "text/tokenizer.h"

namespace hearth {

struct Translation {
  TokenRequest tokens;
  std::unique_ptr<EventMaker> events;
  int dropped_messages = 0;
};

// Turns a request into one for the engine, and into the reader of its answer. Any thread may call it.
class Translator {
 public:
  Translator(const Metadata& metadata, const Tokenizer& tokenizer, const ChatSettings& settings);

  Translation translate(const Request& request, int context) const;

  std::string prompt_text(const Conversation& conversation) const;
  std::vector<Token> prompt_tokens(const Conversation& conversation) const;

  const ChatFormat& format() const { return format_; }

 private:
  WrittenPrompt write(const Conversation& conversation, const Toolset& tools) const;
  std::vector<Token> tokens_of(const WrittenPrompt& prompt) const;

  const Tokenizer& tokenizer_;
  ChatSettings settings_;
  ChatFormat format_;
  Markers markers_;
  PromptWriter writer_;
  AnswerGrammars grammars_;
};

}  // namespace hearth
