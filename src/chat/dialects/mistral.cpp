// Ministral 3, Devstral and Mistral Small 3.2, which alone writes an id:
//   [THINK]Need the tide.[/THINK][TOOL_CALLS]tide[CALL_ID]a1b2c3d4e[ARGS]{"port": "Brest"}

#include "chat/dialects/call_grammar.h"
#include "chat/dialects/dialect.h"

namespace hearth {
namespace {

constexpr char kArguments = own_marker(0), kId = own_marker(1);

bool recognises(const Evidence& evidence) { return evidence.mentions("[TOOL_CALLS]") && evidence.mentions("[ARGS]"); }

Heading read_heading(std::string_view symbols) {
  HeadingMatch match(symbols);
  std::string name = match.expect(kCallOpen).skip().name("");
  if (match.accept(kId)) match.name("");
  return match.expect(kArguments).as(Heading::Kind::call, std::move(name));
}

grammar::Expr calls(CallGrammar& g) {
  constexpr grammar::CharacterRange kAlphanumeric[] = {{'0', '9'}, {'A', 'Z'}, {'a', 'z'}};
  const grammar::Expr id = g.optional(g.sequence({g.marker(kId), g.repeat(g.characters(kAlphanumeric), 1, 32)}));
  const grammar::Expr call = g.named_arguments(g.sequence({id, g.marker(kArguments)}), grammar::json_notation(g));
  return g.several(g.sequence({g.marker(kCallOpen), call}), grammar::kEmpty);
}

}  // namespace

constinit const Dialect kMistral{.name = "mistral",
                                 .recognises = recognises,
                                 .markers = {"[THINK]", "[/THINK]", "[TOOL_CALLS]", "", "", "[ARGS]", "[CALL_ID]"},
                                 .thought = {"[THINK]", "[/THINK]"},
                                 .read_heading = read_heading,
                                 .calls = calls};

}  // namespace hearth
