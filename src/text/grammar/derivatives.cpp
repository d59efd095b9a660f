// What may follow a symbol or a call, and whether anything can.
#include <algorithm>
#include <map>
#include <queue>
#include <utility>

#include "text/grammar/expressions.h"

namespace hearth::grammar {
namespace {

constexpr uint32_t kMaxRemembered = 1 << 21;  // derivatives
constexpr uint32_t kMaxSearched = 30'000;     // states in one search for a match

}  // namespace

// A sequence or choice as the choice of `head` then `tail`, where the head reads the first symbol. Long chains of
// either kind are walked, not recursed into, and a tail that several options share is walked once.
std::vector<Expressions::Front> Expressions::fronts(Expr expr) {
  std::vector<Front> found;
  std::vector<Expr> pending;
  ++visit_;
  for (;;) {
    spend(1);
    if (std::exchange(facts_[expr].visit, visit_) != visit_) {
      const Node node = nodes_[expr];
      if (node.kind == Kind::choice) pending.push_back(node.a);
      if (node.kind == Kind::then) found.push_back({node.a, node.b});
      if (node.kind != Kind::choice && node.kind != Kind::then) {
        found.push_back({expr, kEmpty});
      } else if (node.kind == Kind::choice || nullable(node.a)) {
        expr = node.b;
        continue;
      }
    }
    if (pending.empty()) return found;
    expr = pending.back();
    pending.pop_back();
  }
}

Expr Expressions::derive(Expr expr, Symbol symbol) {
  const Node node = nodes_[expr];
  const bool is_byte = symbol < 256;
  switch (node.kind) {
    case Kind::never:
    case Kind::empty:
    case Kind::rule:
      return kNever;
    case Kind::bytes:
      return is_byte && byte_sets_[node.a][symbol] ? kEmpty : kNever;
    case Kind::token:
      return (symbol & ~kOnlyByName) == node.a ? kEmpty : kNever;
    case Kind::other_token:
      return !is_byte && symbol != node.a && symbol < kOnlyByName ? kEmpty : kNever;
    case Kind::multiple:
      return derive_multiple(node, symbol);
    case Kind::then:
      if (!nullable(node.a)) return then(derive(node.a, symbol), node.b);
      break;
    default:
      break;
  }
  if (is_byte) symbol = first_of_class_[class_of_[symbol]];
  if (const auto known = derived_.find({expr, symbol})) return derivatives_[*known];
  const Expr derivative = derive_anew(expr, symbol);
  if (derived_.size() == kMaxRemembered) {
    derived_.clear();
    derivatives_.clear();
  }
  if (derived_.intern({expr, symbol}) == derivatives_.size()) derivatives_.push_back(derivative);
  return derivative;
}

Expr Expressions::derive_anew(Expr expr, Symbol symbol) {
  spend(1);
  const Node node = nodes_[expr];
  switch (node.kind) {
    case Kind::repeat: {
      const Expr begun = derive(node.a, symbol);
      return begun == kNever ? kNever : then(begun, after_one(node));
    }
    case Kind::members:
      return derive(next_members(expr), symbol);
    case Kind::both:
    case Kind::without:
      return if_viable(derive_operands(node, symbol));
    default: {
      std::vector<Expr> options;
      for (const auto [head, tail] : fronts(expr)) {
        if (const Expr option = then(derive(head, symbol), tail); option != kNever) options.push_back(option);
      }
      return choice(std::move(options));
    }
  }
}

Expr Expressions::after_one(Node repetition) {
  return repeat(repetition.a, repetition.b - (repetition.b > 0), repetition.c - (repetition.c != kUnbounded));
}

Expr Expressions::derive_operands(Node node, Symbol symbol) {
  const Expr left = derive(node.a, symbol);
  return left == kNever ? kNever : combine(node.kind, left, derive(node.b, symbol));
}

Expr Expressions::derive_multiple(Node node, Symbol symbol) {
  const bool digit = symbol >= '0' && symbol <= '9', after_point = node.c % 2 == 1;
  if (symbol == '.') {
    node.c |= 1;
  } else if (digit && node.c != 1) {
    node.b = (node.b * 10 + symbol - '0') % node.a;
    if (after_point) node.c -= 2;
  } else if (symbol != '-' && symbol != '0') {
    return kNever;
  }
  uint32_t remainder = node.b;
  for (uint32_t place = 0; place < node.c / 2; ++place) remainder = remainder * 10 % node.a;
  return make(node, remainder == 0);
}

bool Expressions::matches(Expr expr, std::string_view text) {
  for (const char byte : text) expr = derive(expr, static_cast<uint8_t>(byte));
  return nullable(expr);
}

const std::vector<Expressions::Call>& Expressions::calls(Expr expr) {
  static const std::vector<Call> kNone;
  if (!facts_[expr].may_call) return kNone;
  if (const auto known = calls_.find(expr); known != calls_.end()) return known->second;

  std::map<uint32_t, std::vector<Expr>> afters;
  const auto add = [&](Expr head, Expr tail) {
    for (const auto [rule, after] : calls(head)) afters[rule].push_back(then(after, tail));
  };
  const Node node = nodes_[expr];
  if (node.kind == Kind::rule) {
    afters[node.a].push_back(kEmpty);
  } else if (node.kind == Kind::repeat) {
    add(node.a, after_one(node));
  } else if (node.kind == Kind::members) {
    add(next_members(expr), kEmpty);
  } else {
    for (const auto [head, tail] : fronts(expr)) add(head, tail);
  }
  std::vector<Call> merged;
  for (auto& [rule, options] : afters) merged.push_back({rule, choice(std::move(options))});
  spend(merged.size());
  return calls_[expr] = std::move(merged);
}

struct Expressions::Progress {
  std::vector<bool> used;  // of each named member, and last of `other`
  uint32_t count = 0, distinct = 0;
  uint32_t missing = 0;  // of the required ones
};

Expressions::Progress Expressions::progress_of(Expr members) const {
  const MemberList& list = lists_[nodes_[members].a];
  Progress progress{std::vector<bool>(list.named.size() + 1)};
  for (Node node = nodes_[members]; node.b != kNever; node = nodes_[node.b]) {
    ++progress.count;
    progress.distinct += !progress.used[node.c];
    progress.used[node.c] = true;
  }
  for (size_t i = 0; i < list.named.size(); ++i) progress.missing += list.named[i].required && !progress.used[i];
  return progress;
}

// A separator unless it is the first, one more member, and the rest. Only the orders that occur are ever built.
Expr Expressions::next_members(Expr members) {
  if (const auto known = next_members_.find(members); known != next_members_.end()) return known->second;
  const Node node = nodes_[members];
  const MemberList& list = lists_[node.a];
  const auto other = static_cast<uint32_t>(list.named.size());
  const Progress so_far = progress_of(members);
  spend((other + so_far.count) / 8);

  std::vector<Expr> options;
  for (uint32_t i = list.in_order ? node.c : 0; i <= other; ++i) {
    if (i < other && so_far.used[i]) continue;
    const auto [member, required] = i < other ? list.named[i] : MemberList::Member{list.other};
    const uint32_t missing = so_far.missing - required, distinct = so_far.distinct + !so_far.used[i];
    const uint32_t later = i < other ? other - i - (list.other == kNever) : 0;
    if (so_far.count + 1 + missing <= list.most && (!list.in_order || distinct + later >= list.least)) {
      const bool unchanged = so_far.used[i] && list.most == kUnbounded;
      const bool complete = missing == 0 && distinct >= list.least;
      options.push_back(then(member, unchanged ? members : make({Kind::members, node.a, members, i}, complete)));
    }
    if (required && list.in_order) break;
  }
  return next_members_[members] = then(so_far.count == 0 ? kEmpty : list.separator, choice(std::move(options)));
}

Expressions::Viable Expressions::viability(Expr expr) const {
  if (expr == kNever) return Viable::no;
  const Kind kind = nodes_[expr].kind;
  return nullable(expr) || (kind != Kind::both && kind != Kind::without) ? Viable::yes : facts_[expr].viable;
}

// Searches an intersection's or a difference's derivatives for a match, those that look nearest to one first. Without
// this a model could write itself into a corner, such as the last character of a string whose pattern needs three.
Expr Expressions::if_viable(Expr start) {
  if (const Viable known = viability(start); known != Viable::unknown) return known == Viable::yes ? start : kNever;
  Interner<Expr> seen;
  std::vector<uint32_t> parents{0};
  std::priority_queue<std::pair<int64_t, uint32_t>> nearest;
  nearest.emplace(0, seen.intern(start));
  while (!nearest.empty()) {
    const uint32_t place = nearest.top().second;
    nearest.pop();
    bool found = seen.size() > kMaxSearched;  // a dead end would have shown by now
    for (size_t i = 0; i < byte_classes() && !found; ++i) {
      spend(1);
      const Expr next = derive_operands(nodes_[seen[place]], first_of_class_[i]);
      const Viable viable = viability(next);
      found = viable == Viable::yes;
      if (viable != Viable::unknown || seen.intern(next) < parents.size()) continue;
      nearest.emplace(-int64_t{facts_[next].shortest}, seen.size() - 1);
      parents.push_back(place);
    }
    if (!found) continue;
    for (uint32_t step = place; step != 0; step = parents[step]) facts_[seen[step]].viable = Viable::yes;
    facts_[start].viable = Viable::yes;
    return start;
  }
  for (uint32_t place = 0; place < seen.size(); ++place) facts_[seen[place]].viable = Viable::no;
  return kNever;
}

}  // namespace hearth::grammar
