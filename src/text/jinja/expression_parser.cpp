#include "text/jinja/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "text/jinja/budget.h"

namespace hearth::jinja {
namespace {

using Kind = Expression::Kind;
using Lex = Lexeme::Kind;

// The loosest first.
constexpr std::array<std::string_view, 4> kArithmetic[] = {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};

Expression constant(Value value) {
  Expression node;
  node.constant = std::move(value);
  return node;
}

}  // namespace

Expression::Expression(Kind kind, std::string name) : kind(kind), name(std::move(name)) {}
Expression::Expression(const Expression&) = default;
Expression::Expression(Expression&&) noexcept = default;
Expression& Expression::operator=(Expression&&) noexcept = default;
Expression::~Expression() = default;

const Lexeme& ExpressionParser::peek(size_t ahead) const {
  return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::take() {
  const Lexeme& taken = peek();
  ++next_;
  return taken;
}

bool ExpressionParser::at(std::string_view word, size_t ahead) const {
  const Lexeme& next = peek(ahead);
  return (next.kind == Lex::name || next.kind == Lex::symbol) && next.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  if (!at(word)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) unexpected(word);
}

const Lexeme& ExpressionParser::expect(Lex kind, std::string_view description) {
  if (peek().kind != kind) unexpected(description);
  return take();
}

void ExpressionParser::unexpected(std::string_view expected) const {
  if (peek().kind == Lex::end) fail("line {}: expected {} before the end", peek().line, expected);
  fail("line {}: expected {}, found {:?}", peek().line, expected, peek().text.substr(0, 40));
}

void ExpressionParser::descend() {
  if (++depth_ > kMaxNesting) fail("line {}: it is nested more than {} deep", peek().line, kMaxNesting);
}

Expression ExpressionParser::with(Expression node, Expression operand) const {
  node.height = std::max(node.height, operand.height + 1);
  if (node.height > kMaxNesting) fail("line {}: it is nested more than {} deep", peek().line, kMaxNesting);
  node.operands.push_back(std::move(operand));
  return node;
}

Expression ExpressionParser::joined(Kind kind, Expression left, Expression right) const {
  return with(with(kind, std::move(left)), std::move(right));
}

Expression ExpressionParser::binary(std::string_view symbol, Expression left, Expression right) const {
  Expression node = joined(Kind::binary, std::move(left), std::move(right));
  node.apply = find_operator(symbol);
  return node;
}

Expression ExpressionParser::tuple(Rule element) {
  Expression first = (this->*element)();
  if (!at(",")) return first;
  Expression all = with(Kind::tuple, std::move(first));
  while (accept(",") && !at(")") && !at("in") && peek().kind != Lex::tag_end) {
    all = with(std::move(all), (this->*element)());
  }
  return all;
}

Expression ExpressionParser::target() {
  if (accept("(")) {
    descend();
    Expression inner = tuple(&ExpressionParser::target);
    ascend();
    expect(")");
    return inner;
  }
  Expression variable(Kind::variable, expect(Lex::name, "a name").text);
  if (!accept(".")) return variable;
  return with({Kind::attribute, expect(Lex::name, "a name").text}, std::move(variable));
}

Expression ExpressionParser::expression() {
  descend();
  Expression value = disjunction();
  while (accept("if")) {
    Expression choice = joined(Kind::conditional, disjunction(), std::move(value));
    value = with(std::move(choice), accept("else") ? expression() : Expression());
  }
  ascend();
  return value;
}

Expression ExpressionParser::disjunction() {
  Expression left = conjunction();
  while (accept("or")) left = joined(Kind::either, std::move(left), conjunction());
  return left;
}

Expression ExpressionParser::conjunction() {
  Expression left = negation();
  while (accept("and")) left = joined(Kind::both, std::move(left), negation());
  return left;
}

Expression ExpressionParser::negation() {
  int count = 0;
  while (accept("not")) ++count;
  Expression node = comparison();
  for (; count > 0; --count) node = with(Kind::negation, std::move(node));
  return node;
}

// a < b < c is a < b and b < c.
Expression ExpressionParser::comparison() {
  const auto accept_symbol = [&]() -> std::string_view {
    for (const std::string_view symbol : {"==", "!=", "<", "<=", ">", ">=", "in"}) {
      if (accept(symbol)) return symbol;
    }
    return at("in", 1) && accept("not") && accept("in") ? "not in" : "";
  };
  Expression left = arithmetic(0);
  std::string_view symbol = accept_symbol();
  if (symbol.empty()) return left;
  Expression chain = binary(symbol, std::move(left), arithmetic(0));
  for (const Expression* last = &chain; !(symbol = accept_symbol()).empty(); last = &chain.operands[1]) {
    // The middle is copied, so it must be simple: copies of copies would grow exponentially.
    if (last->operands[1].height > 3) unexpected("no further comparison");
    Expression link = binary(symbol, last->operands[1], arithmetic(0));
    chain = joined(Kind::both, std::move(chain), std::move(link));
  }
  return chain;
}

Expression ExpressionParser::arithmetic(size_t level) {
  if (level == std::size(kArithmetic)) return filtered(signed_operand());
  Expression left = arithmetic(level + 1);
  while (peek().kind == Lex::symbol && std::ranges::count(kArithmetic[level], peek().text) > 0) {
    const std::string& symbol = take().text;
    left = binary(symbol, std::move(left), arithmetic(level + 1));
  }
  return left;
}

Expression ExpressionParser::signed_operand() {
  if (!at("-") && !at("+")) return postfix(primary());
  const std::string& sign = take().text;
  descend();
  Expression node = binary(sign, constant(Value::integer(0)), signed_operand());
  ascend();
  return node;
}

Expression ExpressionParser::filtered(Expression subject) {
  while (true) {
    if (accept("|")) {
      subject = filter(std::move(subject));
    } else if (accept("is")) {
      subject = test(std::move(subject));
    } else {
      return subject;
    }
  }
}

Expression ExpressionParser::filter(Expression subject) {
  Expression node = with({Kind::filter, expect(Lex::name, "a filter").text}, std::move(subject));
  node.builtin = find_filter(node.name);
  if (accept("(")) return arguments(std::move(node));
  return node;
}

Expression ExpressionParser::test(Expression subject) {
  const bool negated = accept("not");
  Expression node = with({Kind::test, expect(Lex::name, "a test").text}, std::move(subject));
  node.builtin = find_test(node.name);
  const Lex next = peek().kind;
  const bool bare_argument = next == Lex::string || next == Lex::integer || next == Lex::real || at("[") || at("{") ||
                             (next == Lex::name && !at("else") && !at("or") && !at("and") && !at("if"));
  if (accept("(")) {
    node = arguments(std::move(node));
  } else if (bare_argument) {
    node = with(std::move(node), postfix(primary()));
  }
  if (negated) return with(Kind::negation, std::move(node));
  return node;
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (accept(".")) {
      object = peek().kind == Lex::integer
                   ? joined(Kind::item, std::move(object), number())
                   : with({Kind::attribute, expect(Lex::name, "a name").text}, std::move(object));
    } else if (accept("[")) {
      object = subscript(std::move(object));
      expect("]");
    } else if (accept("(")) {
      object = arguments(with(Kind::call, std::move(object)));
    } else {
      return object;
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  Expression node = joined(Kind::item, std::move(object), at(":") ? Expression() : expression());
  if (!at(":")) return node;
  node.kind = Kind::slice;
  for (int bound = 0; bound < 2; ++bound) {
    node = with(std::move(node), accept(":") && !at(":") && !at("]") ? expression() : Expression());
  }
  return node;
}

// After the opening parenthesis.
Expression ExpressionParser::arguments(Expression node) {
  while (!at(")")) {
    if (peek().kind == Lex::name && at("=", 1)) {
      Expression keyword(Kind::keyword, take().text);
      take();
      node = with(std::move(node), with(std::move(keyword), expression()));
    } else {
      node = with(std::move(node), expression());
    }
    if (!accept(",")) break;
  }
  expect(")");
  return node;
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) return constant(Value::boolean(true));
  if (accept("false") || accept("False")) return constant(Value::boolean(false));
  if (accept("none") || accept("None")) return constant(Value::none());
  if (peek().kind == Lex::name) return {Kind::variable, take().text};
  if (peek().kind == Lex::integer || peek().kind == Lex::real) return number();
  if (peek().kind == Lex::string) {
    std::string text;
    while (peek().kind == Lex::string) text += take().text;
    return constant(Value::string(text));
  }
  if (accept("[")) return collection(Kind::list, "]");
  if (accept("{")) return collection(Kind::dict, "}");
  if (!accept("(")) unexpected("an expression");
  Expression inner = at(")") ? Expression(Kind::tuple) : tuple(&ExpressionParser::expression);
  expect(")");
  return inner;
}

Expression ExpressionParser::number() {
  const char *begin = peek().text.data(), *end = begin + peek().text.size();
  int64_t integer = 0;
  double real = 0;
  const bool whole = peek().kind == Lex::integer;
  if ((whole ? std::from_chars(begin, end, integer) : std::from_chars(begin, end, real)).ec != std::errc()) {
    unexpected("a number of 64 bits");
  }
  take();
  return constant(whole ? Value::integer(integer) : Value::real(real));
}

Expression ExpressionParser::collection(Kind kind, std::string_view close) {
  Expression node(kind);
  while (!at(close)) {
    node = with(std::move(node), expression());
    if (kind == Kind::dict) {
      expect(":");
      node = with(std::move(node), expression());
    }
    if (!accept(",")) break;
  }
  expect(close);
  return node;
}

}  // namespace hearth::jinja
