#include "chat/templates/builtin.h"

#include "base/ascii.h"
#include "base/error.h"
#include "chat/dialects/dialect.h"
#include "chat/templates/sources.h"
#include "format/metadata.h"

namespace hearth {
namespace {

using namespace templates;

struct Builtin {
  std::string_view name;
  std::string_view source;
  std::string_view option;        // see with_option()
  std::string_view token;         // it is the template of the models that have this token
  std::string_view architecture;  // and whose architecture begins so
};

// The names are llama.cpp's where it has one. The first that suits a model is its template.
constexpr Builtin kBuiltins[] = {
    {"gpt-oss", kGptOss, "", "<|channel|>"},
    {"gemma4", kGemma, "closes_thought", "<|turn>"},
    {"gemma4-e", kGemma},
    {"gemma", kGemma, "closes_thought"},
    {"granite-4.1", kGranite4, "", "<|start_of_role|>"},
    {"granite-4.0", kGranite4, "default_system"},
    {"granite", kGranite4},
    {"llama3", kLlama, "", "<|start_header_id|>"},
    {"lfm2", kLfm, "", "<|tool_call_start|>"},
    {"qwen3.5", kQwen35, "", "<|im_start|>", "qwen35"},
    {"qwen3", kQwen, "thinks", "<|im_start|>", "qwen3"},
    {"qwen2.5", kQwen, "default_system", "<|im_start|>", "qwen2"},
    {"chatml", kChatMl, "", "<|im_start|>"},
    {"mistral-reasoning", kMinistral, "thinks"},
    {"mistral-v7-tekken", kMinistral, "", "[SYSTEM_PROMPT]"},
    {"mistral", kMinistral},
    {"mistral-v7", kMinistral, "spaced"},
    {"mistral-v3", kLlama2, "mistral", "[INST]"},
    {"mistral-v1", kLlama2, "mistral"},
    {"llama2", kLlama2},
    {"llama2-sys", kLlama2},
    {"zephyr", kZephyr},
};

// Leaves out each stretch from <<?NAME: to ?>> unless NAME is the option. A variable would not do, because what a
// template mentions tells whether its model thinks.
std::string with_option(std::string_view source, std::string_view option) {
  std::string chosen;
  for (size_t open; (open = source.find("<<?")) != source.npos;) {
    const size_t colon = source.find(':', open), close = source.find("?>>", colon);
    chosen += source.substr(0, open);
    if (source.substr(open + 3, colon - open - 3) == option) chosen += source.substr(colon + 1, close - colon - 1);
    source.remove_prefix(close + 3);
  }
  return chosen.append(source);
}

}  // namespace

std::string template_source(std::string_view source_or_name) {
  const Evidence given{source_or_name};
  if (given.mentions("{{") || given.mentions("{%")) return std::string(source_or_name);
  std::string names;
  for (const Builtin& builtin : kBuiltins) {
    if (builtin.name == lower_case(trimmed(source_or_name))) return with_option(builtin.source, builtin.option);
    names.append(names.empty() ? "" : ", ").append(builtin.name);
  }
  fail("{:?} is neither a Jinja template nor the name of one: {}", source_or_name.substr(0, 40), names);
}

std::string_view family_template_name(const Metadata& metadata) {
  const Evidence evidence{.tokens = metadata.texts("tokenizer.ggml.tokens")};
  const std::string_view architecture = metadata.text("general.architecture", "");
  for (const Builtin& builtin : kBuiltins) {
    if (builtin.token.empty() || !architecture.starts_with(builtin.architecture) ||
        !evidence.has_token(builtin.token)) {
      continue;
    }
    if (builtin.name == "gemma4" && metadata.integer("gemma4.embedding_length_per_layer_input", 0) > 0)
      return "gemma4-e";
    const bool reasons = lower_case(metadata.text("general.name", "")).find("reasoning") != std::string::npos;
    return builtin.name == "mistral-v7-tekken" && reasons ? "mistral-reasoning" : builtin.name;
  }
  return {};
}

}  // namespace hearth
