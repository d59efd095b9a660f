// Gemma 4. Keys are bare, and strings stand unescaped between two markers:
//   <|channel>thought\nNeed the tide.<channel|><|tool_call>call:tide{days:2,port:<|"|>Brest<|"|>}<tool_call|>

#include "chat/dialects/call_grammar.h"
#include "chat/dialects/dialect.h"

namespace hearth {
namespace {

bool recognises(const Evidence& evidence) { return evidence.mentions("<|tool_call>"); }

Heading read_heading(std::string_view symbols) {
  HeadingMatch match(symbols);
  std::string name = match.expect(kCallOpen).skip().expect("call:").name("{(");
  return match.look_at("{(").as(Heading::Kind::call, std::move(name));
}

grammar::Expr calls(CallGrammar& g) {
  grammar::Notation notation = grammar::json_notation(g);
  notation.strings = {g.quoting(kQuote)};
  notation.keys = {{.stops = {":", "=", ",", "{", "}", "]", ")", "\"", "'", "<", "\n"}}};
  const grammar::Expr call = g.named_arguments(grammar::kEmpty, notation);
  return g.several(g.sequence({g.marker(kCallOpen), g.text("call:"), call, g.marker(kCallClose)}), g.space());
}

}  // namespace

constinit const Dialect kGemma4Dialect{
    .name = "gemma4",
    .recognises = recognises,
    .markers = {"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|\"|>"},
    .thought = {"<|channel>thought\n", "<channel|>"},
    .read_heading = read_heading,
    .calls = calls,
    .call_start = "<|tool_call>",
    .hides_keyword_names = true};

}  // namespace hearth
