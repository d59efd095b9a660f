#pragma once

#include <span>
#include <vector>

#include "text/grammar/expressions.h"

namespace hearth::grammar {

// Earley's recogniser as an automaton that is built as it runs. A state is a set of items. An item's origin is not a
// position in the text but the calls that wait for its rule, stored once, so the same situation is the same state
// and a step that has been taken before is one look-up.
class Automaton {
 public:
  using State = uint32_t;
  static constexpr State kDead = 0;

  explicit Automaton(const Grammar& grammar);

  State start() const { return start_; }
  bool accepts(State state) const { return states_[state].accepts != 0; }

  State after_byte(State state, uint8_t byte) {
    const State known = moves_[rows_[state] + expressions_.byte_class(byte)];
    return known != kUnknown ? known : learn_move(state, byte);
  }

  State after_symbol(State state, Symbol symbol);
  State either(State one, State other);

  Expressions& expressions() { return expressions_; }

 private:
  using List = uint32_t;  // of items; 0 is the empty one

  static constexpr State kUnknown = UINT32_MAX;
  static constexpr uint32_t kRoot = UINT32_MAX;  // as a rule
  // As an origin: in the state in the making, that state; in a stored list of left-recursive calls, that list.
  static constexpr List kHere = UINT32_MAX;

  struct Item {
    uint32_t awaits;  // for a call, the rule that must end before `rest` begins; else kRoot
    uint32_t rule;
    Expr rest;  // of the rule
    List origin;

    auto operator<=>(const Item&) const = default;
  };

  struct Link {
    Item item;
    List next;
  };

  struct Parts {
    List items;
    uint32_t accepts;
  };

  template <class Visitor>
  void for_each(List list, const Visitor& visit);
  List list_of(std::span<Item> items);

  State learn_move(State state, uint8_t byte);
  void add(uint32_t rule, Expr rest, List origin) { agenda_.intern({kRoot, rule, rest, origin}); }
  void predict(Item caller);
  void complete(Item ended);
  void settle_origins();
  void merge_origins();
  State close();

  Expressions expressions_;
  Interner<Link> links_;
  Interner<Parts> states_;
  State start_ = kDead;

  std::vector<uint32_t> rows_;  // where each state's moves begin; the row at 0 knows none
  std::vector<State> moves_;    // [row][byte class]

  // Of the state in the making.
  Interner<Item> agenda_;
  std::vector<Item> items_, calls_;
  Interner<uint32_t> ended_here_;  // rules that matched the empty text
};

}  // namespace hearth::grammar
