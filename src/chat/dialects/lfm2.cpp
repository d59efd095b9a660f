// LFM2 and LFM2.5: a Python list of calls.
//   <|tool_call_start|>[tide(port="Brest", days=2), wind(port='Brest')]<|tool_call_end|>

#include "chat/dialects/call_grammar.h"
#include "chat/dialects/dialect.h"
#include "text/jinja/print.h"

namespace hearth {
namespace {

constexpr std::string_view kOpen = "<|tool_call_start|>", kClose = "<|tool_call_end|>";

// Some of the templates only list the tools.
bool recognises(const Evidence& evidence) {
  return evidence.mentions(kOpen) || evidence.mentions("List of tools: ") ||
         (evidence.has_token(kOpen) && !evidence.mentions("tool_calls"));
}

Heading read_heading(std::string_view symbols) {
  HeadingMatch match(symbols);
  if (match.accept(kCallEnded)) {
    match.skip().expect(',');
  } else {
    match.expect(kCallOpen).skip().accept('[');
  }
  std::string name = match.skip().name("(]");
  return match.look_at("(").as(Heading::Kind::call, std::move(name));
}

grammar::Expr calls(CallGrammar& g) {
  const grammar::Expr comma = g.sequence({g.text(","), g.space()});
  const grammar::Notation keywords{.keys = {{.stops = {":", "=", ",", "(", ")", "]", "}", "\"", "'", " ", "\n"}}},
                                   .object_open = g.text("("),
                                   .colon = g.text("="),
                                   .comma = comma,
                                   .object_close = g.text(")"),
                                   .empty_object = g.text("()"),
                                   .inner = std::make_shared<grammar::Notation>(grammar::python_notation(g))};
  const grammar::Expr list = g.several(g.named_arguments(grammar::kEmpty, keywords), comma);
  return g.sequence({g.marker(kCallOpen), g.text("["), list, g.text("]"), g.marker(kCallClose)});
}

void write_call(std::string& text, std::string_view name, const jinja::Value& arguments) {
  const std::string ending = ']' + std::string(kClose);
  if (text.ends_with(ending)) {
    text.replace(text.size() - ending.size(), ending.size(), ", ");
  } else {
    text.append(kOpen).append("[");
  }
  text.append(name).append("(");
  for (const auto& [key, value] : arguments.as_dict()) {
    text.append(text.ends_with('(') ? "" : ", ").append(key.as_string()).append("=");
    if (value.is_string()) {
      text += jinja::to_json(value, {});
    } else {
      jinja::append_str(text, value);
    }
  }
  text.append(")").append(ending);
}

}  // namespace

constinit const Dialect kLfm2Dialect{.name = "lfm2",
                                     .recognises = recognises,
                                     .markers = {"<think>", "</think>", kOpen, kClose},
                                     .thought = {"<think>", "</think>"},
                                     .read_heading = read_heading,
                                     .calls = calls,
                                     .write_call = write_call};

}  // namespace hearth
