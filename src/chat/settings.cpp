#include "chat/settings.h"

#include "format/metadata.h"

namespace hearth {

ChatCapabilities chat_capabilities(const Metadata& metadata, const ChatSettings& settings) {
  const std::string source(settings.chat_template.empty() ? metadata.text("tokenizer.chat_template", "")
                                                          : settings.chat_template);
  const auto mentions = [&](std::string_view word) { return source.find(word) != std::string::npos; };
  return {.chat_template = source, .tools = mentions("tools"), .thinking = mentions("think")};
}

}  // namespace hearth
