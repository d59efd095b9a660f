#include "text/grammar/automaton.h"

#include <algorithm>
#include <unordered_map>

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
  if (grammar.root != kNever) add(kRoot, grammar.root, 0);
  start_ = close();
}

template <class Visitor>
void Automaton::for_each(List list, const Visitor& visit) {
  for (List link = list; link != 0; link = links_[link].next) {
    expressions_.spend(2);
    Item item = links_[link].item;
    if (item.origin == kHere) item.origin = list;
    visit(item);
  }
}

Automaton::List Automaton::list_of(std::span<Item> items) {
  if (links_.size() > kMaxLinks) fail("the grammar is too ambiguous: it needs more than {} items", kMaxLinks);
  expressions_.spend(4 * items.size());
  std::ranges::sort(items);
  List list = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i == 0 || items[i] != items[i - 1]) list = links_.intern({items[i], list});
  }
  return list;
}

void Automaton::predict(Item caller) {
  for (const auto [rule, after] : expressions_.calls(caller.rest)) {
    expressions_.spend(2);
    // A call in last place ends its caller, so that right recursion takes no room.
    if (after == kEmpty) {
      add(caller.rule, expressions_.body(rule), caller.origin);
      continue;
    }
    calls_.push_back({rule, caller.rule, after, caller.origin});
    add(rule, expressions_.body(rule), kHere);
    if (ended_here_.find(rule)) add(caller.rule, after, caller.origin);
  }
}

void Automaton::complete(Item ended) {
  const auto resume = [&](Item call) {
    if (call.awaits == ended.rule) add(call.rule, call.rest, call.origin);
  };
  if (ended.origin != kHere) return for_each(ended.origin, resume);
  ended_here_.intern(ended.rule);
  expressions_.spend(calls_.size() / 4);
  std::ranges::for_each(calls_, resume);
}

// Gives each rule that begins here a list of just its own calls, callers first. Were one list shared, it would differ
// at each position, and an ambiguous grammar such as "sentences of words of letters" would grow without end. Only
// rules that are left-recursive through others, and those that they call, share one.
void Automaton::settle_origins() {
  if (calls_.empty()) return;
  struct Callee {
    std::vector<Item> calls;
    std::vector<uint32_t> callees;
    size_t unsettled_callers = 0;
    List origin = kHere;
  };
  std::unordered_map<uint32_t, Callee> rules;
  for (const Item& call : calls_) {
    rules[call.awaits].calls.push_back(call);
    if (call.origin != kHere || call.rule == call.awaits) continue;
    ++rules[call.awaits].unsettled_callers;
    rules[call.rule].callees.push_back(call.awaits);
  }
  const auto settled = [&](std::vector<Item>& items) -> std::span<Item> {
    for (Item& item : items) item.origin = item.origin == kHere ? rules[item.rule].origin : item.origin;
    return items;
  };
  std::vector<Callee*> ready;
  for (auto& [rule, callee] : rules) {
    if (callee.unsettled_callers == 0) ready.push_back(&callee);
  }
  for (size_t i = 0; i < ready.size(); ++i) {
    ready[i]->origin = list_of(settled(ready[i]->calls));
    for (const uint32_t callee : ready[i]->callees) {
      if (--rules[callee].unsettled_callers == 0) ready.push_back(&rules[callee]);
    }
  }
  std::erase_if(calls_, [&](const Item& call) { return rules[call.awaits].origin != kHere; });
  const List shared = list_of(settled(calls_));
  for (const Item& call : calls_) rules[call.awaits].origin = shared;
  settled(items_);
}

// Items that differ only in their origins become one, which all their calls wait for.
void Automaton::merge_origins() {
  std::ranges::sort(items_);
  size_t kept = 0;
  for (size_t first = 0, end = 0; first < items_.size(); first = end) {
    Item item = items_[first];
    while (end < items_.size() && items_[end].rule == item.rule && items_[end].rest == item.rest) ++end;
    if (item.origin != items_[end - 1].origin) {
      calls_.clear();
      for (size_t i = first; i < end; ++i) {
        for_each(items_[i].origin, [&](Item call) {
          if (call.awaits == item.rule) calls_.push_back(call);
        });
      }
      item.origin = list_of(calls_);
    }
    items_[kept++] = item;
  }
  items_.resize(kept);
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
  settle_origins();
  merge_origins();
  const State state = states_.intern({list_of(items_), accepts});
  rows_.resize(states_.size());
  return state;
}

Automaton::State Automaton::after_symbol(State state, Symbol symbol) {
  agenda_.clear();
  for_each(states_[state].items, [&](Item item) {
    if (const Expr rest = expressions_.derive(item.rest, symbol); rest != kNever) add(item.rule, rest, item.origin);
  });
  return close();
}

Automaton::State Automaton::either(State one, State other) {
  if (one == kDead || other == kDead || one == other) return std::max(one, other);
  agenda_.clear();
  for (const State state : {one, other}) for_each(states_[state].items, [&](Item item) { agenda_.intern(item); });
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
