#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/notation.h"

namespace hearth::grammar {

constexpr char32_t kLastCharacter = 0x10FFFF;

using CharacterSet = std::vector<CharacterRange>;

CharacterSet normalised(CharacterSet set);  // ascending, with gaps between its ranges
CharacterSet complement(CharacterSet set);

// Takes exactly `digits` hexadecimal digits from the front of `text`, or nothing.
std::optional<char32_t> take_hexadecimal(std::string_view& text, size_t digits);

// Writes characters as one kind of string does. It knows every spelling of a character, so an intersection or a
// difference of spelled texts is that of the texts.
class Speller {
 public:
  Speller(Builder& builder, Escapes escapes) : builder_(builder), escapes_(escapes) {}

  Builder& builder() const { return builder_; }

  Expr one_of(CharacterSet set);
  Expr any() { return one_of({{0, kLastCharacter}}); }
  Expr any_spelling(std::string_view text);
  Expr usual_spelling(std::string_view text);

 private:
  char32_t quote() const { return escapes_ == Escapes::python_single_quoted ? '\'' : '"'; }
  Expr code_units(const CharacterSet& set);
  Expr surrogate_pairs(const CharacterSet& set);

  Builder& builder_;
  Escapes escapes_;
  std::map<CharacterSet, Expr> known_;
};

}  // namespace hearth::grammar
