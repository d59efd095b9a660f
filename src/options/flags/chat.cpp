#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

std::string checked_template(std::string source) {
  if (source.find("{{") == source.npos && source.find("{%") == source.npos) {
    fail("this is not a Jinja template, and Hearth knows no templates by name");
  }
  return source;
}

// clang-format off
constexpr Flag kFlags[] = {
  {"--chat-template", "JINJA", "LLAMA_ARG_CHAT_TEMPLATE", kChatting, "Replaces the model's template",
   [](O& o, V v) { o.chat_template.source = checked_template(std::string(v)); }},
  {"--chat-template-file", "FILE", "LLAMA_ARG_CHAT_TEMPLATE_FILE", kChatting, "Likewise, from a file",
   [](O& o, V v) { o.chat_template.source = checked_template(read_text_file(std::string(v))); }},
  {"--chat-template-kwargs", "JSON", "LLAMA_ARG_CHAT_TEMPLATE_KWARGS", kChatting, "Variables for the template",
   [](O& o, V v) { o.chat_template.variables = v; }},
  {"-rea --reasoning", "[on|off|auto]", "LLAMA_ARG_REASONING", kChatting, "Sets the template's enable_thinking",
   [](O& o, V v) { o.chat_template.thinking = v == "auto" ? std::nullopt : std::optional(to_bool(v)); }},
  {"--jinja !--no-jinja", "", "LLAMA_ARG_JINJA", kChatting, "", nullptr, "on"},
  {"--reasoning-budget", "N", "LLAMA_ARG_THINK_BUDGET", kChatting, "", nullptr, "-1"},
  {"--reasoning-format", "FORMAT", "LLAMA_ARG_THINK", kChatting, "", nullptr, "none"},
};
// clang-format on

}  // namespace

std::span<const Flag> chat_flags() { return kFlags; }

}  // namespace hearth
