#pragma once

#include <string>

#include "chat/reasoning.h"

namespace hearth {

class Metadata;

// The command line's word on conversations. A request's own settings go first.
struct ChatSettings {
  std::string chat_template;       // Jinja source or the name of a built-in template; empty: the file's
  std::string template_variables;  // a JSON object, or empty
  Reasoning reasoning;
  bool jinja = true;              // false: the built-in template of the model's family replaces the file's
  bool continues_answers = true;  // false: a last message from the assistant is a finished turn
  bool parses_answers = true;     // false: an answer is all text, thoughts and calls included
  std::string budget_message;     // ends a thought that the budget cuts short
};

// What a model's template was made for. Tools and system messages work with every model all the same.
struct ChatCapabilities {
  std::string chat_template;  // the Jinja source in force
  std::string dialect;        // of its calls and thoughts, such as "harmony"
  bool tools = false;
  bool parallel_calls = false;
  bool thinking = false;
  bool system_role = false;
};

// Needs only a file's header. Fails if the settings name a template that does not exist.
ChatCapabilities chat_capabilities(const Metadata& metadata, const ChatSettings& settings = {});

}  // namespace hearth
