#include "text/grammar/automaton.h"

#include <algorithm>

#include "base/error.h"

namespace hearth::grammar {
namespace {

constexpr size_t kMaxMoves = 1 << 22;  // past this they are forgotten
constexpr uint32_t kMaxLinks = 1 << 22;

}  // namespace

Automaton::Automaton(const Grammar& grammar)
    : expressions_(*grammar.expressions), rows_{0}, moves_(expressions_.byte_classes(), kUnknown) {
  expressions_.renew_budget();
  links_.intern({});
  states_.intern({});
  if (grammar.root != kNever) agenda_.intern({grammar.root, kRoot, 0});
  start_ = close();
}

// Visits a list's items as seen from a later state, where kHere would mean another set.
template <class Visitor>
void Automaton::for_each(List list, List here, const Visitor& visit) {
  for (; list != 0; list = links_[list].next) {
    expressions_.spend(1);
    Item item = links_[list].item;
    if (item.origin == kHere) item.origin = here;
    visit(item);
  }
}

Automaton::List Automaton::list_of(std::vector<Item>& items) {
  if (links_.size() > kMaxLinks) fail("the grammar is too ambiguous: it needs more than {} items", kMaxLinks);
  std::ranges::sort(items);
  List list = 0;
  for (const Item& item : items) list = links_.intern({item, list});
  return list;
}

void Automaton::predict(Item caller) {
  for (const auto [rule, after] : expressions_.calls(caller.rest)) {
    expressions_.spend(1);
    // A call in last place ends its caller, so that right recursion takes no room.
    if (after == kEmpty) {
      agenda_.intern({expressions_.body(rule), caller.rule, caller.origin});
      continue;
    }
    calls_.push_back({after, caller.rule, caller.origin, rule});
    agenda_.intern({expressions_.body(rule), rule, kHere});
    if (ended_here_.find(rule)) agenda_.intern({after, caller.rule, caller.origin});
  }
}

void Automaton::complete(Item ended) {
  const auto resume = [&](Item call) {
    if (call.awaits == ended.rule) agenda_.intern({call.rest, call.rule, call.origin});
  };
  if (ended.origin != kHere) return for_each(ended.origin, ended.origin, resume);
  ended_here_.intern(ended.rule);
  expressions_.spend(calls_.size());
  std::ranges::for_each(calls_, resume);
}

// The state that holds the agenda's items and all that follow from them.
Automaton::State Automaton::close() {
  if (agenda_.size() == 0) return kDead;
  items_.clear();
  calls_.clear();
  ended_here_.clear();
  bool accepts = false;
  for (uint32_t i = 0; i < agenda_.size(); ++i) {
    expressions_.spend(4);
    const Item item = agenda_[i];
    if (item.rest > kEmpty || (item.rest == kEmpty && item.rule == kRoot)) items_.push_back(item);
    predict(item);
    if (!expressions_.nullable(item.rest)) continue;
    accepts |= item.rule == kRoot;
    complete(item);
  }
  const State state = states_.intern({list_of(items_), list_of(calls_), accepts});
  rows_.resize(states_.size());
  return state;
}

Automaton::State Automaton::after_symbol(State state, Symbol symbol) {
  agenda_.clear();
  for_each(states_[state].items, states_[state].calls, [&](Item item) {
    item.rest = expressions_.derive(item.rest, symbol);
    if (item.rest != kNever) agenda_.intern(item);
  });
  return close();
}

Automaton::State Automaton::either(State one, State other) {
  if (one == kDead || other == kDead || one == other) return std::max(one, other);
  agenda_.clear();
  for (const State state : {one, other}) {
    for_each(states_[state].items, states_[state].calls, [&](Item item) { agenda_.intern(item); });
  }
  return close();
}

Automaton::State Automaton::learn_move(State state, uint8_t byte) {
  const State next = after_symbol(state, byte);
  if (rows_[state] == 0) {
    if (moves_.size() > kMaxMoves) {
      moves_.resize(expressions_.byte_classes());
      std::ranges::fill(rows_, 0);
    }
    rows_[state] = static_cast<uint32_t>(moves_.size());
    moves_.resize(moves_.size() + expressions_.byte_classes(), kUnknown);
  }
  return moves_[rows_[state] + expressions_.byte_class(byte)] = next;
}

}  // namespace hearth::grammar
