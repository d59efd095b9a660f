#pragma once

#include "chat/reading/markers.h"
#include "text/grammar/grammar.h"
#include "text/grammar/notation.h"

namespace hearth {

class Toolset;

// What a dialect builds the grammar of its calls from.
class CallGrammar : public grammar::Builder {
 public:
  using Expr = grammar::Expr;

  CallGrammar(const Markers& markers, const Toolset& tools, bool parallel)
      : markers_(markers), tools_(tools), parallel_(parallel) {}

  Expr marker(char marker);
  Expr space() { return grammar::space(*this); }

  // Raw text between two of a marker.
  grammar::Quoting quoting(char marker);

  // The name of any tool, then `between`, then that tool's arguments.
  Expr named_arguments(Expr between, const grammar::Notation& notation);

  // {"name": NAME, KEY: ARGUMENTS}
  Expr json_call(std::string_view key);

  // One call, or as many as the request allows.
  Expr several(Expr call, Expr separator) { return parallel_ ? list(call, separator, 1) : call; }

 private:
  const Markers& markers_;
  const Toolset& tools_;
  bool parallel_;
};

}  // namespace hearth
