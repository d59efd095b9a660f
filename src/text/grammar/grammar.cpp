#include "text/grammar/grammar.h"

#include "text/grammar/characters.h"
#include "text/grammar/expressions.h"

namespace hearth::grammar {

Builder::Builder() : expressions_(std::make_shared<Expressions>()) {}

Expr Builder::text(std::string_view bytes) {
  Expr rest = kEmpty;
  for (size_t i = bytes.size(); i-- > 0;) rest = expressions_->then(expressions_->byte(bytes[i]), rest);
  return rest;
}

Expr Builder::text_without(std::span<const std::string> stops) {
  const Expr any_text = repeat(characters(complement({})));
  const Expr any_bytes = repeat(expressions_->bytes(ByteSet().set()));
  std::vector<Expr> options;
  for (const std::string& stop : stops) options.push_back(text(stop));
  return expressions_->without(any_text, sequence({any_bytes, choice(options), any_bytes}));
}

Expr Builder::token(Token token) { return expressions_->token(token, false); }

Expr Builder::any_token_except(Token token) { return expressions_->token(token, true); }

Expr Builder::sequence(const std::vector<Expr>& parts) {
  Expr rest = kEmpty;
  for (size_t i = parts.size(); i-- > 0;) rest = expressions_->then(parts[i], rest);
  return rest;
}

Expr Builder::choice(const std::vector<Expr>& options) { return expressions_->choice(options); }

Expr Builder::repeat(Expr item, uint32_t least, uint32_t most) { return expressions_->repeat(item, least, most); }

Expr Builder::list(Expr item, Expr separator, uint32_t least, uint32_t most) {
  if (most == 0) return least == 0 ? kEmpty : kNever;
  const Expr more = repeat(sequence({separator, item}), least - (least > 0), most - (most != kUnbounded));
  return repeat(sequence({item, more}), least > 0, 1);
}

Expr Builder::rule() { return expressions_->rule(); }

void Builder::define(Expr rule, Expr body) { expressions_->define(rule, body); }

Grammar Builder::finish(Expr root) && { return {std::move(expressions_), root}; }

}  // namespace hearth::grammar
