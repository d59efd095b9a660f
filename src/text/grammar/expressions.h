#pragma once

#include <array>
#include <bitset>
#include <set>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/grammar/grammar.h"
#include "text/grammar/interner.h"

namespace hearth::grammar {

using ByteSet = std::bitset<256>;

// What is read in one step: a byte, or a token as a whole.
using Symbol = uint32_t;
constexpr Symbol token_symbol(Token token) { return 256 + static_cast<Symbol>(token); }
constexpr Symbol kUnnamedToken = 1U << 30;
constexpr Symbol kOnlyByName = 1U << 31;  // set on a token that "any token except" must not match

// One or more members with separators between them, such as an object's properties.
struct MemberList {
  struct Member {
    Expr expr = kNever;
    bool required = false;
  };

  std::vector<Member> named;  // each at most once
  Expr other = kNever;        // any number of times, which count as one towards `least`
  Expr separator = kEmpty;
  uint32_t least = 0, most = kUnbounded;
  bool in_order = false;
};

// Regular expressions over symbols and calls of rules, each stored once. The derivative of an expression by a symbol is
// what may follow that symbol (Brzozowski 1964), so expressions are also the states of an automaton that is built as
// it runs. Only kNever is without a match: a text that can begin can also end.
class Expressions {
 public:
  struct Call {
    uint32_t rule;
    Expr after;
  };

  Expressions();

  Expr byte(uint8_t value);
  Expr bytes(const ByteSet& set);
  Expr token(Token token, bool negated);
  Expr then(Expr first, Expr rest);
  Expr choice(std::vector<Expr> options);
  Expr repeat(Expr item, uint32_t least, uint32_t most);
  Expr members(MemberList list);
  Expr rule();
  void define(Expr rule, Expr body) { bodies_[nodes_[rule].a] = body; }

  // The operands of these two read only bytes.
  Expr both(Expr left, Expr right);
  Expr without(Expr kept, Expr removed);

  // Decimal numerals whose value times 10^places is a multiple of `divisor`. It checks no syntax.
  Expr multiples(uint32_t divisor, uint32_t places);

  bool nullable(Expr expr) const { return facts_[expr].nullable; }
  Expr derive(Expr expr, Symbol symbol);
  bool matches(Expr expr, std::string_view text);  // of an expression without calls

  // The rules that `expr` may begin with.
  const std::vector<Call>& calls(Expr expr);
  Expr body(uint32_t rule) const { return bodies_[rule]; }

  // No expression tells two bytes of one class apart.
  size_t byte_classes() const { return first_of_class_.size(); }
  uint8_t byte_class(uint8_t byte) const { return class_of_[byte]; }

  const std::set<Token>& named_tokens() const { return named_tokens_; }
  bool has_negated_token() const { return has_negated_token_; }

  // Work is counted, and fails at a limit, from the last renew_budget() on.
  void renew_budget() { spent_ = 0; }
  void spend(size_t steps);

 private:
  enum class Kind : uint32_t {
    never,
    empty,
    bytes,        // byte_sets_[a]
    token,        // the symbol a
    other_token,  // any token but the symbol a
    rule,         // bodies_[a]
    then,         // a, b
    choice,       // a or b, where a is no choice and lower than every option in b
    repeat,       // a, from b to c times
    members,      // the rest of lists_[a] after the node b and then member c; all of it if b is kNever
    both,         // a and b
    without,      // a but not b
    multiple,     // divisor a, remainder b, and in c twice the places left, plus one after the point
  };

  struct Node {
    Kind kind;
    uint32_t a = 0, b = 0, c = 0;
  };

  enum class Viable : uint8_t { unknown, yes, no };

  struct Facts {
    bool nullable = false;
    bool may_call = false;  // at its start
    Viable viable = Viable::unknown;
    uint16_t depth = 0;
    uint32_t shortest = 1;  // an estimate, in bytes, that guides the search for a match
    uint32_t visit = 0;
  };

  struct Front {
    Expr head, tail;
  };

  struct Progress;

  Expr make(Node node, bool nullable = false);
  Facts facts_of(Node node, bool nullable) const;
  void split_classes(const ByteSet& set);

  Expr combine(Kind kind, Expr left, Expr right);
  Viable viability(Expr expr) const;
  Expr if_viable(Expr start);

  std::vector<Front> fronts(Expr expr);
  Expr derive_anew(Expr expr, Symbol symbol);
  Expr after_one(Node repetition);
  Expr derive_operands(Node node, Symbol symbol);
  Expr derive_multiple(Node node, Symbol symbol);
  Progress progress_of(Expr members) const;
  Expr next_members(Expr members);

  Interner<Node> nodes_;
  std::vector<Facts> facts_;  // of each node
  std::vector<ByteSet> byte_sets_;
  std::unordered_map<ByteSet, Expr> by_byte_set_;
  std::array<Expr, 256> by_byte_{};
  std::vector<MemberList> lists_;
  std::vector<Expr> bodies_;
  std::set<Token> named_tokens_;
  bool has_negated_token_ = false;

  std::array<uint8_t, 256> class_of_{};
  std::vector<uint8_t> first_of_class_{0};

  Interner<std::array<uint32_t, 2>> derived_;  // an expression and a symbol
  std::vector<Expr> derivatives_;              // of each of those
  std::unordered_map<Expr, Expr> next_members_;
  std::unordered_map<Expr, std::vector<Call>> calls_;
  uint32_t visit_ = 0;
  size_t spent_ = 0;
};

}  // namespace hearth::grammar
