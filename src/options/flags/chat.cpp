#include "chat/templates/builtin.h"
#include "options/flags/table.h"
#include "text/jinja/value.h"

namespace hearth {
namespace {

using namespace flag_table;

std::string json_object(std::string_view text) {
  if (!jinja::from_json(text).is(jinja::Value::Type::dict)) fail("this is not a JSON object");
  return std::string(text);
}

// clang-format off
constexpr Flag kFlags[] = {
  {"--chat-template", "NAME|JINJA", "LLAMA_ARG_CHAT_TEMPLATE", kChatting,
   "Replaces the model's template with a built-in one, such as chatml, or with this text",
   [](O& o, V v) { o.chat.chat_template = template_source(v); }},
  {"--chat-template-file", "FILE", "LLAMA_ARG_CHAT_TEMPLATE_FILE", kChatting, "Likewise, from a file",
   [](O& o, V v) { o.chat.chat_template = template_source(read_text_file(std::string(v))); }},
  {"--chat-template-kwargs", "JSON", "LLAMA_ARG_CHAT_TEMPLATE_KWARGS", kChatting, "Variables for the template",
   [](O& o, V v) { o.chat.template_variables = v.empty() ? "" : json_object(v); }},
  {"--jinja !--no-jinja", "", "LLAMA_ARG_JINJA", kChatting,
   "The file's own template, or the built-in one of its family (default: the file's)",
   [](O& o, V v) { o.chat.jinja = to_bool(v); }},
  {"-rea --reasoning", "[on|off|auto]", "LLAMA_ARG_REASONING", kChatting, "Whether a model that can think does (default: on)",
   [](O& o, V v) { o.chat.reasoning.enabled = v == "auto" ? std::nullopt : std::optional(to_bool(v)); }},
  {"--reasoning-effort", "LEVEL", "LLAMA_ARG_REASONING_EFFORT", kChatting,
   "For the template, such as low or high; none is the same as --reasoning off",
   [](O& o, V v) { o.chat.reasoning.effort = v == "default" ? "" : v; }},
  {"--reasoning-budget", "N", "LLAMA_ARG_THINK_BUDGET", kChatting, "Closes a thought after N tokens (default: -1, never)",
   [](O& o, V v) { o.chat.reasoning.budget = to_int(v, -1, kMaxPositions); }},
  {"--reasoning-budget-message", "TEXT", "LLAMA_ARG_THINK_BUDGET_MESSAGE", kChatting,
   "The last words of a thought that the budget closes",
   [](O& o, V v) { o.chat.budget_message = v; }},
  {"--reasoning-format", "FORMAT", "LLAMA_ARG_THINK", kChatting,
   "deepseek gives thoughts a field of their own, none leaves them in the text, deepseek-legacy does both (default: deepseek)",
   [](O& o, V v) { o.chat.reasoning.format = thought_format_named(v); }},
  {"--reasoning-preserve !--no-reasoning-preserve", "", "LLAMA_ARG_REASONING_PRESERVE", kChatting,
   "Keeps the thoughts of earlier turns in the prompt, where the template can (default: the template's choice)",
   [](O& o, V v) { o.chat.reasoning.preserve = to_bool(v); }},
  {"--prefill-assistant !--no-prefill-assistant", "", "LLAMA_ARG_PREFILL_ASSISTANT", kChatting,
   "Continues a last message from the assistant (default: on)",
   [](O& o, V v) { o.chat.continues_answers = to_bool(v); }},
  {"--skip-chat-parsing !--no-skip-chat-parsing", "", "LLAMA_ARG_SKIP_CHAT_PARSING", kChatting,
   "Returns thoughts and calls as text (default: off)",
   [](O& o, V v) { o.chat.parses_answers = !to_bool(v); }},
};
// clang-format on

}  // namespace

std::span<const Flag> chat_flags() { return kFlags; }

}  // namespace hearth
