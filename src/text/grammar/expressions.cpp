// Making expressions. derivatives.cpp runs them.
#include "text/grammar/expressions.h"

#include <algorithm>

#include "base/error.h"

namespace hearth::grammar {
namespace {

constexpr uint32_t kMaxNodes = 1 << 22;
constexpr int kMaxDepth = 2000;  // derive() recurses this deep
constexpr size_t kMaxSteps = 20'000'000;

uint32_t saturated(uint64_t count) { return static_cast<uint32_t>(std::min<uint64_t>(count, UINT32_MAX)); }

}  // namespace

Expressions::Expressions() {
  make({Kind::never});
  make({Kind::empty}, true);
}

void Expressions::spend(size_t steps) {
  spent_ += steps;
  if (spent_ > kMaxSteps) fail("the grammar is too large or too ambiguous: it needs over {} steps at once", kMaxSteps);
}

// `nullable` is for the kinds whose operands do not settle it.
Expr Expressions::make(Node node, bool nullable) {
  spend(1);
  if (const auto known = nodes_.find(node)) return *known;
  if (nodes_.size() == kMaxNodes) fail("the grammar needs more than {} states", kMaxNodes);
  Facts facts = facts_of(node, nullable);
  if (facts.depth > kMaxDepth) fail("the grammar is nested too deeply");
  if (facts.nullable) facts.shortest = 0;
  spend(16);  // so that no one call fills the pool
  facts_.push_back(facts);
  return nodes_.intern(node);
}

Expressions::Facts Expressions::facts_of(Node node, bool nullable) const {
  Facts facts{.nullable = nullable, .may_call = node.kind == Kind::rule};
  const auto descend = [&](Expr operand, int levels) {
    facts.depth = static_cast<uint16_t>(std::max<int>(facts.depth, facts_[operand].depth + levels));
    return facts_[operand];
  };
  switch (node.kind) {
    case Kind::then: {
      const Facts first = descend(node.a, 1), rest = descend(node.b, 0);
      facts.nullable = first.nullable && rest.nullable;
      facts.may_call = first.may_call || (first.nullable && rest.may_call);
      facts.shortest = saturated(uint64_t{first.shortest} + rest.shortest);
      break;
    }
    case Kind::choice: {
      const Facts one = descend(node.a, 1), others = descend(node.b, 0);
      facts.nullable = one.nullable || others.nullable;
      facts.may_call = one.may_call || others.may_call;
      facts.shortest = std::min(one.shortest, others.shortest);
      break;
    }
    case Kind::repeat: {
      const Facts item = descend(node.a, 1);
      facts.nullable = node.b == 0;
      facts.may_call = item.may_call;
      facts.shortest = saturated(uint64_t{item.shortest} * node.b);
      break;
    }
    case Kind::both:
    case Kind::without: {
      const Facts left = descend(node.a, 1), right = descend(node.b, 1);
      facts.nullable = left.nullable && right.nullable == (node.kind == Kind::both);
      facts.shortest = std::max({1U, left.shortest, node.kind == Kind::both ? right.shortest : 0});
      break;
    }
    case Kind::members:
      facts.may_call = true;
      if (node.b != kNever) {
        descend(node.b, 0);
        break;
      }
      for (const MemberList::Member& member : lists_[node.a].named) descend(member.expr, 3);
      descend(lists_[node.a].other, 3);
      break;
    default:
      break;
  }
  return facts;
}

void Expressions::split_classes(const ByteSet& set) {
  std::array<int, 512> renamed{};  // one more than the new class, by the old class and membership
  first_of_class_.clear();
  for (int byte = 0; byte < 256; ++byte) {
    int& name = renamed[2 * class_of_[byte] + set[byte]];
    if (name == 0) {
      first_of_class_.push_back(static_cast<uint8_t>(byte));
      name = static_cast<int>(first_of_class_.size());
    }
    class_of_[byte] = static_cast<uint8_t>(name - 1);
  }
}

Expr Expressions::bytes(const ByteSet& set) {
  if (set.none()) return kNever;
  Expr& expr = by_byte_set_[set];
  if (expr == kNever) {
    spend(64);
    expr = make({Kind::bytes, static_cast<uint32_t>(byte_sets_.size())});
    byte_sets_.push_back(set);
    split_classes(set);
  }
  return expr;
}

Expr Expressions::byte(uint8_t value) {
  if (by_byte_[value] == kNever) by_byte_[value] = bytes(ByteSet().set(value));
  return by_byte_[value];
}

Expr Expressions::token(Token token, bool negated) {
  named_tokens_.insert(token);
  has_negated_token_ |= negated;
  return make({negated ? Kind::other_token : Kind::token, token_symbol(token)});
}

Expr Expressions::rule() {
  bodies_.push_back(kNever);
  return make({Kind::rule, static_cast<uint32_t>(bodies_.size() - 1)});
}

Expr Expressions::then(Expr first, Expr rest) {
  if (first == kNever || rest == kNever) return kNever;
  if (first == kEmpty) return rest;
  return rest == kEmpty ? first : make({Kind::then, first, rest});
}

Expr Expressions::choice(std::vector<Expr> options) {
  std::erase(options, kNever);
  if (options.size() <= 1) return options.empty() ? kNever : options[0];
  for (size_t i = 0; i < options.size(); ++i) {
    for (Node node; (node = nodes_[options[i]]).kind == Kind::choice; options[i] = node.b) {
      spend(1);
      options.push_back(node.a);
    }
  }
  std::ranges::sort(options, std::greater());
  options.erase(std::unique(options.begin(), options.end()), options.end());
  Expr all = options[0];
  for (size_t i = 1; i < options.size(); ++i) all = make({Kind::choice, options[i], all});
  return all;
}

Expr Expressions::repeat(Expr item, uint32_t least, uint32_t most) {
  if (least > most) return kNever;
  if (most == 0 || item == kEmpty) return kEmpty;
  if (item == kNever) return least == 0 ? kEmpty : kNever;
  if (nullable(item)) least = 0;
  if (most == 1 && (least == 1 || nullable(item))) return item;
  return make({Kind::repeat, item, least, most});
}

Expr Expressions::members(MemberList list) {
  size_t required = 0;
  for (const MemberList::Member& member : list.named) {
    if (member.required && member.expr == kNever) return kNever;
    required += member.required;
  }
  std::erase_if(list.named, [](const MemberList::Member& member) { return member.expr == kNever; });
  list.least = std::max(list.least, 1U);
  const size_t available = list.named.size() + (list.other != kNever);
  if (available < list.least || list.most < std::max<size_t>(required, list.least)) return kNever;
  lists_.push_back(std::move(list));
  return make({Kind::members, static_cast<uint32_t>(lists_.size() - 1), kNever});
}

Expr Expressions::multiples(uint32_t divisor, uint32_t places) {
  for (const char told_apart : std::string_view("0123456789.-")) byte(told_apart);
  return make({Kind::multiple, divisor, 0, 2 * places}, true);
}

Expr Expressions::combine(Kind kind, Expr left, Expr right) {
  if (left == kNever) return kNever;
  if (right == kNever) return kind == Kind::both ? kNever : left;
  if (left == right) return kind == Kind::both ? left : kNever;
  return make({kind, left, right});
}

Expr Expressions::both(Expr left, Expr right) { return if_viable(combine(Kind::both, left, right)); }

Expr Expressions::without(Expr kept, Expr removed) { return if_viable(combine(Kind::without, kept, removed)); }

}  // namespace hearth::grammar
