#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "chat/reading/arguments.h"
#include "chat/reading/heading.h"
#include "text/grammar/grammar.h"

namespace hearth {

namespace jinja {
class Value;
}
class CallGrammar;
struct DeclaredTool;

// What a dialect is recognised from.
struct Evidence {
  std::string_view source;                   // of the template
  std::span<const std::string_view> tokens;  // as the file spells them

  bool mentions(std::string_view text) const { return source.find(text) != source.npos; }
  bool has_token(std::string_view spelling) const;
};

// How a thought is written, each marker with the text that goes with it.
struct ThoughtSyntax {
  std::string_view opening, closing;
  std::string_view gap;  // between the closing and what follows
};

constexpr ThoughtSyntax kThinkTags{"<think>\n", "\n</think>", "\n\n"};

// Adds a call, whose arguments are a dictionary, to the text of a message in a history.
using CallWriter = void (*)(std::string& text, std::string_view name, const jinja::Value& arguments);

std::unique_ptr<ArgumentsReader> read_literals(const Spellings& spellings, const DeclaredTool* tool);

// How a kind of model writes thoughts and calls tools.
struct Dialect {
  std::string_view name;
  bool (*recognises)(const Evidence& evidence) = nullptr;
  Spellings markers;
  ThoughtSyntax thought = kThinkTags;
  std::string_view text_opening;  // if there is one, every message of an answer has a header
  bool marks_calls = true;        // no call can begin without kCallOpen
  bool parallel_calls = true;

  Heading (*read_heading)(std::string_view symbols) = nullptr;
  // `tool` is null if the request does not declare it.
  std::unique_ptr<ArgumentsReader> (*read_arguments)(const Spellings&, const DeclaredTool* tool) = read_literals;
  grammar::Expr (*calls)(CallGrammar& grammar) = nullptr;  // from the first call's heading to the end of the answer

  // The rest makes up for faults of published templates.
  CallWriter write_call = nullptr;      // for one that leaves calls out
  std::string_view call_start;          // for one that loses the text before a call: where that text goes,
  std::string_view preface_opening;     // with this before it
  std::string_view preface_closing;     // and this after it
  bool hides_keyword_names = false;     // it leaves out parameters with names such as "type"
  bool has_only_three_efforts = false;  // low, medium and high, and no way not to think
};

extern const Dialect kGemma4Dialect, kGraniteDialect, kHarmony, kHermes, kLfm2Dialect, kLlama3, kMistral, kQwenXml;

// Hermes's syntax for any other model, which is told about it in the system message.
extern const Dialect kGeneric;

const Dialect& recognise_dialect(const Evidence& evidence);

}  // namespace hearth
