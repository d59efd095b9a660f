#include "chat/dialects/call_grammar.h"

#include "chat/toolset.h"
#include "text/grammar/schema.h"

namespace hearth {

using grammar::Expr;

Expr CallGrammar::marker(char marker) {
  const std::optional<Token> own = markers_.token(marker);
  return own ? token(*own) : text(markers_.spelling(marker));
}

grammar::Quoting CallGrammar::quoting(char quote) {
  grammar::Quoting quoting{marker(quote), marker(quote)};
  if (!markers_.token(quote)) quoting.stops.emplace_back(markers_.spelling(quote));
  return quoting;
}

Expr CallGrammar::named_arguments(Expr between, const grammar::Notation& notation) {
  std::vector<Expr> options;
  for (const DeclaredTool& tool : tools_) {
    options.push_back(sequence({text(tool.name), between, grammar::tool_arguments(*this, tool.schema_text, notation)}));
  }
  return choice(options);
}

Expr CallGrammar::json_call(std::string_view key) {
  const Expr gap = space();
  const Expr type = optional(sequence({text("\"type\":"), gap, text("\"function\","), gap}));
  const Expr between = sequence({text("\","), gap, text('"' + std::string(key) + "\":"), gap});
  return sequence({text("{"), gap, type, text("\"name\":"), gap, text("\""),
                   named_arguments(between, grammar::json_notation(*this)), gap, text("}")});
}

}  // namespace hearth
