#include "chat/prompt/chat_format.h"

#include "base/ascii.h"
#include "chat/templates/builtin.h"
#include "format/metadata.h"

namespace hearth {
namespace {

std::string source_of(const Metadata& metadata, const ChatSettings& settings) {
  if (!settings.chat_template.empty()) return template_source(settings.chat_template);
  const std::string_view own = metadata.text("tokenizer.chat_template", "");
  if (settings.jinja && !own.empty()) return std::string(own);
  const std::string_view family = family_template_name(metadata);
  return family.empty() && !own.empty() ? std::string(own) : template_source(family.empty() ? "chatml" : family);
}

std::string_view spelling_of(const Metadata& metadata, std::string_view key) {
  const auto tokens = metadata.texts("tokenizer.ggml.tokens");
  const int64_t token = metadata.integer(key, -1);
  return token >= 0 && token < std::ssize(tokens) ? tokens[token] : "";
}

}  // namespace

ChatFormat::ChatFormat(const Metadata& metadata, const ChatSettings& settings)
    : source(source_of(metadata, settings)),
      chat_template(source, spelling_of(metadata, "tokenizer.ggml.bos_token_id"),
                    spelling_of(metadata, "tokenizer.ggml.eos_token_id")),
      traits(chat_template.traits()) {
  const Evidence evidence{source, metadata.texts("tokenizer.ggml.tokens")};
  dialect = traits.tools ? &recognise_dialect(evidence) : &kGeneric;
  // The template's own way with tools is no use if its calls cannot be read.
  if (dialect == &kGeneric) traits.tools = traits.calls = traits.results = false;

  const std::string_view open = dialect->markers[marker_index(kThoughtOpen)];
  const std::string_view close = dialect->markers[marker_index(kThoughtClose)];
  // LFM2.5's Thinking and Instruct models share a template, which only strips thoughts.
  const bool named_so = lower_case(metadata.text("general.name", "")).find("thinking") != std::string::npos;
  thinks = evidence.mentions(open) || (evidence.mentions(close) && named_so);
  may_think = thinks || evidence.mentions(close) || evidence.has_token(open);
  has_switch = evidence.mentions("enable_thinking");
}

ChatCapabilities ChatFormat::capabilities() const {
  return {.chat_template = source,
          .dialect = std::string(dialect->name),
          .tools = traits.tools,
          .parallel_calls = traits.tools && dialect->parallel_calls,
          .thinking = thinks,
          .system_role = traits.system};
}

ChatCapabilities chat_capabilities(const Metadata& metadata, const ChatSettings& settings) {
  return ChatFormat(metadata, settings).capabilities();
}

}  // namespace hearth
