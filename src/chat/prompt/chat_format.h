#pragma once

#include <string>

#include "chat/dialects/dialect.h"
#include "chat/prompt/chat_template.h"
#include "chat/settings.h"

namespace hearth {

// The template in force for a model, and all that follows from it.
struct ChatFormat {
  ChatFormat(const Metadata& metadata, const ChatSettings& settings);

  ChatCapabilities capabilities() const;

  std::string source;
  ChatTemplate chat_template;
  const Dialect* dialect = nullptr;
  TemplateTraits traits;    // those that the dialect can use
  bool thinks = false;      // it was made to
  bool may_think = false;   // it knows the markers, at least
  bool has_switch = false;  // the template reads enable_thinking
};

}  // namespace hearth
