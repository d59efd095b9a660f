#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace hearth::grammar {

class Expressions;

// A set of sequences of bytes and tokens. It means something only to the Builder that made it.
using Expr = uint32_t;
constexpr Expr kNever = 0;  // matches nothing
constexpr Expr kEmpty = 1;  // matches the empty text

constexpr uint32_t kUnbounded = UINT32_MAX;

struct CharacterRange {
  char32_t first = 0, last = 0;

  auto operator<=>(const CharacterRange&) const = default;
};

// What an answer may be. Cheap to copy, and any thread may use it.
struct Grammar {
  std::shared_ptr<const Expressions> expressions;
  Expr root = kNever;
};

// Equal expressions are stored once and counts are never unrolled. Ambiguity and recursion of any kind are fine. Every
// method fails past the limits of size and depth.
class Builder {
 public:
  Builder();

  Expr text(std::string_view bytes);
  Expr characters(std::span<const CharacterRange> ranges);  // one of them, in UTF-8

  // Any UTF-8 text, the empty one included, that contains none of `stops`.
  Expr text_without(std::span<const std::string> stops);

  // That very token. Once named here, a user-defined token no longer matches as text anywhere in the grammar; a control
  // token never does. An end token may be named as the last thing in an answer.
  Expr token(Token token);
  Expr any_token_except(Token token);  // never an end token

  Expr sequence(const std::vector<Expr>& parts);
  Expr choice(const std::vector<Expr>& options);
  Expr repeat(Expr item, uint32_t least = 0, uint32_t most = kUnbounded);
  Expr optional(Expr item) { return repeat(item, 0, 1); }
  Expr list(Expr item, Expr separator, uint32_t least = 0, uint32_t most = kUnbounded);

  // A name for what define() gives later, which may refer to it.
  Expr rule();
  void define(Expr rule, Expr body);

  Expressions& expressions() { return *expressions_; }

  Grammar finish(Expr root) &&;

 private:
  std::shared_ptr<Expressions> expressions_;
};

}  // namespace hearth::grammar
