#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "chat/request.h"
#include "text/jinja/template.h"
#include "text/tokenizer.h"

namespace hearth {

// Puts a conversation through a chat template.
class PromptWriter {
 public:
  // A template that does not parse fails only in write(), so that the model can still complete plain prompts.
  PromptWriter(std::string_view source, const Tokenizer& tokenizer);

  // The result is for Tokenizer::encode_shielded: only the template's own text can spell a control token.
  std::string write(const Conversation& conversation) const;

 private:
  jinja::Value text(std::string_view content) const;
  jinja::Value shielded(const jinja::Value& value) const;
  jinja::Value tool_call(const ToolCall& call) const;
  jinja::Value message(const Message& message, bool continued) const;
  jinja::Dict variables(const Conversation& conversation, bool continued) const;

  const Tokenizer& tokenizer_;
  std::optional<jinja::Template> template_;
  std::string syntax_error_;
};

}  // namespace hearth
