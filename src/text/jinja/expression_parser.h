#pragma once

#include <string_view>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace hearth::jinja {

// A position among a template's lexemes, and the grammar of expressions from there.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  const Lexeme& peek(size_t ahead = 0) const;
  const Lexeme& take();
  bool at(std::string_view word, size_t ahead = 0) const;  // a name or a symbol
  bool accept(std::string_view word);
  void expect(std::string_view word);
  const Lexeme& expect(Lexeme::Kind kind, std::string_view description);
  [[noreturn]] void unexpected(std::string_view expected) const;

  // Bracket every level of recursion.
  void descend();
  void ascend() { --depth_; }

  using Rule = Expression (ExpressionParser::*)();

  Expression tuple(Rule element);  // or the element alone, where no comma follows it
  Expression expression();
  Expression disjunction();  // an expression that leaves a following `if` alone
  Expression target();
  Expression filter(Expression subject);  // after the bar
  Expression with(Expression node, Expression operand) const;

 private:
  Expression joined(Expression::Kind kind, Expression left, Expression right) const;
  Expression binary(std::string_view symbol, Expression left, Expression right) const;
  Expression conjunction();
  Expression negation();
  Expression comparison();
  Expression arithmetic(size_t level);
  Expression signed_operand();
  Expression filtered(Expression subject);
  Expression test(Expression subject);
  Expression postfix(Expression object);
  Expression subscript(Expression object);
  Expression arguments(Expression node);
  Expression primary();
  Expression number();
  Expression collection(Expression::Kind kind, std::string_view close);

  std::vector<Lexeme> lexemes_;
  size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace hearth::jinja
