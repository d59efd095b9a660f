#include "chat/prompt_writer.h"

#include "base/error.h"
#include "base/log.h"

namespace hearth {
namespace {

constexpr std::string_view kChatMl =
    "{% for m in messages %}{{ '<|im_start|>' ~ m.role ~ '\\n' ~ m.content ~ '<|im_end|>\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

// Ends the message that is to be continued; the prompt is cut there. It is never part of UTF-8.
constexpr char kCut = '\xFE';

constexpr std::string_view kRoles[] = {"system", "user", "assistant", "tool"};

bool is_unfinished(const Message& last) { return last.speaker == Speaker::assistant && last.tool_calls.empty(); }

}  // namespace

PromptWriter::PromptWriter(std::string_view source, const Tokenizer& tokenizer) : tokenizer_(tokenizer) {
  try {
    template_.emplace(source.empty() ? kChatMl : source);
  } catch (const Error& error) {
    syntax_error_ = error.what();
    log_warning("the chat template cannot be read, so only plain prompts will work: {}", syntax_error_);
  }
}

jinja::Value PromptWriter::text(std::string_view content) const {
  return jinja::Value::string(tokenizer_.shield(content));
}

jinja::Value PromptWriter::shielded(const jinja::Value& value) const {
  if (value.is_string()) return text(value.as_string());
  if (value.is_list()) {
    jinja::List elements;
    for (const jinja::Value& element : value.as_list()) elements.push_back(shielded(element));
    return jinja::Value::list(std::move(elements));
  }
  if (!value.is(jinja::Value::Type::dict)) return value;
  jinja::Dict entries;
  for (const auto& [key, element] : value.as_dict()) entries.set(shielded(key), shielded(element));
  return jinja::Value::dict(std::move(entries));
}

jinja::Value PromptWriter::tool_call(const ToolCall& call) const {
  jinja::Dict function;
  function.set("name", text(call.name));
  try {
    function.set("arguments", shielded(jinja::from_json(call.arguments.empty() ? "{}" : call.arguments)));
  } catch (const Error&) {
    function.set("arguments", text(call.arguments));  // a call that was cut off stays as the model wrote it
  }
  jinja::Dict entries;
  entries.set("id", text(call.id));
  entries.set("type", jinja::Value::string("function"));
  entries.set("function", jinja::Value::dict(std::move(function)));
  return jinja::Value::dict(std::move(entries));
}

jinja::Value PromptWriter::message(const Message& message, bool continued) const {
  jinja::Dict entries;
  entries.set("role", jinja::Value::string(kRoles[static_cast<size_t>(message.speaker)]));
  entries.set("content",
              continued ? jinja::Value::string(tokenizer_.shield(message.content) + kCut) : text(message.content));
  if (!message.reasoning.empty()) entries.set("reasoning_content", text(message.reasoning));
  if (!message.tool_call_id.empty()) entries.set("tool_call_id", text(message.tool_call_id));
  jinja::List calls;
  for (const ToolCall& call : message.tool_calls) calls.push_back(tool_call(call));
  if (!calls.empty()) entries.set("tool_calls", jinja::Value::list(std::move(calls)));
  return jinja::Value::dict(std::move(entries));
}

jinja::Dict PromptWriter::variables(const Conversation& conversation, bool continued) const {
  jinja::Dict all;
  if (!conversation.template_variables.empty()) {
    const jinja::Value given = shielded(jinja::from_json(conversation.template_variables));
    if (!given.is(jinja::Value::Type::dict)) fail("the template's variables must be a JSON object");
    all = given.as_dict();
  }
  for (const std::string_view name : {"tools", "documents"}) {  // transformers always defines these
    if (!all.find(name)) all.set(name, jinja::Value::none());
  }
  jinja::List messages;
  for (const Message& each : conversation.messages) {
    messages.push_back(message(each, continued && &each == &conversation.messages.back()));
  }
  if (!continued && is_unfinished(conversation.messages.back())) messages.pop_back();
  all.set("messages", jinja::Value::list(std::move(messages)));
  all.set("add_generation_prompt", jinja::Value::boolean(!continued));
  const Vocabulary& vocabulary = tokenizer_.vocabulary();
  all.set("bos_token", jinja::Value::string(vocabulary.piece(vocabulary.bos().value_or(-1))));
  all.set("eos_token", jinja::Value::string(vocabulary.piece(vocabulary.eos().value_or(-1))));
  return all;
}

std::string PromptWriter::write(const Conversation& conversation) const {
  if (!template_) fail("the chat template cannot be read: {}", syntax_error_);
  if (conversation.messages.empty()) fail("the conversation has no messages");
  const bool continued = is_unfinished(conversation.messages.back()) && !conversation.messages.back().content.empty();
  const jinja::Dict given = variables(conversation, continued);
  std::string prompt;
  try {
    prompt = template_->render(given);
  } catch (const Error& error) {
    fail("the chat template refuses this conversation: {}", Tokenizer::unshield(error.what()));
  }
  if (!continued) return prompt;
  const size_t cut = prompt.find(kCut);
  if (cut == std::string::npos) fail("the chat template leaves out the last message, so it cannot be continued");
  prompt.resize(cut);
  return prompt;
}

}  // namespace hearth
