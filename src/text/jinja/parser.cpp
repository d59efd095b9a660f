// The grammar of statements.
#include <algorithm>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/expression_parser.h"
#include "text/jinja/syntax.h"

namespace hearth::jinja {
namespace {

using Kind = Statement::Kind;
using Lex = Lexeme::Kind;

class Parser {
 public:
  explicit Parser(std::string_view source) : in_(lex(source)) {}

  // Stops inside the first tag that begins with one of `closers`, before that word.
  Block block(std::initializer_list<std::string_view> closers) {
    Block statements;
    in_.descend();
    while (in_.peek().kind != Lex::end) {
      const Lexeme& first = in_.take();
      Statement next{Kind::print, first.line};
      if (first.kind == Lex::text) {
        next.expressions.emplace_back().constant = Value::string(first.text);
      } else if (first.kind == Lex::print_begin) {
        next.expressions.push_back(in_.tuple(&ExpressionParser::expression));
      } else if (std::ranges::any_of(closers, [&](std::string_view word) { return in_.at(word); })) {
        break;
      } else {
        tag(next);
      }
      if (first.kind != Lex::text) end_tag();
      statements.push_back(std::move(next));
    }
    in_.ascend();
    return statements;
  }

 private:
  void end_tag() { in_.expect(Lex::tag_end, "the end of the tag"); }

  void body(Statement& statement, std::initializer_list<std::string_view> closers) {
    in_.accept(":");
    end_tag();
    statement.blocks.push_back(block(closers));
  }

  void last_body(Statement& statement, std::string_view closer) {
    body(statement, {closer});
    in_.expect(closer);
  }

  // A body that `break` and `continue` cannot leave.
  void captured_body(Statement& statement, std::string_view closer) {
    const int outer_loops = std::exchange(loops_, 0);
    last_body(statement, closer);
    loops_ = outer_loops;
  }

  void tag(Statement& statement) {
    if (in_.accept("if")) return branch(statement);
    if (in_.accept("for")) return loop(statement);
    if (in_.accept("set")) return assign(statement);
    if (in_.accept("macro")) return macro(statement);
    if (in_.accept("with")) return scope(statement, "endwith");
    if (in_.accept("generation")) return scope(statement, "endgeneration");  // transformers marks training text so
    if (in_.accept("filter")) {
      statement.expressions.push_back(further_filters(in_.filter(Expression::Kind::body)));
      return captured_body(statement, "endfilter");
    }
    if (loops_ == 0 || (!in_.at("break") && !in_.at("continue"))) in_.unexpected("a tag that is supported here");
    statement.kind = in_.take().text == "break" ? Kind::leave_loop : Kind::next_turn;
  }

  void branch(Statement& statement) {
    statement.kind = Kind::branch;
    do {
      statement.expressions.push_back(in_.tuple(&ExpressionParser::expression));
      body(statement, {"elif", "else", "endif"});
    } while (in_.accept("elif"));
    if (in_.accept("else")) body(statement, {"endif"});
    in_.expect("endif");
  }

  void loop(Statement& statement) {
    statement.kind = Kind::loop;
    statement.expressions.push_back(in_.tuple(&ExpressionParser::target));
    in_.expect("in");
    statement.expressions.push_back(in_.tuple(&ExpressionParser::disjunction));
    if (in_.accept("if")) statement.expressions.push_back(in_.expression());
    ++loops_;
    body(statement, {"else", "endfor"});
    --loops_;
    if (in_.accept("else")) body(statement, {"endfor"});
    in_.expect("endfor");
  }

  void assign(Statement& statement) {
    statement.kind = Kind::assign;
    statement.expressions.push_back(in_.tuple(&ExpressionParser::target));
    if (in_.accept("=")) return statement.expressions.push_back(in_.tuple(&ExpressionParser::expression));
    statement.expressions.push_back(further_filters(Expression::Kind::body));
    captured_body(statement, "endset");
  }

  Expression further_filters(Expression subject) {
    while (in_.accept("|")) subject = in_.filter(std::move(subject));
    return subject;
  }

  void macro(Statement& statement) {
    statement.kind = Kind::macro;
    statement.expressions.emplace_back(Expression::Kind::variable, in_.expect(Lex::name, "a name").text);
    in_.expect("(");
    while (!in_.at(")")) {
      Expression parameter(Expression::Kind::keyword, in_.expect(Lex::name, "a parameter").text);
      statement.expressions.push_back(
          in_.with(std::move(parameter), in_.accept("=") ? in_.expression() : Expression()));
      if (!in_.accept(",")) break;
    }
    in_.expect(")");
    captured_body(statement, "endmacro");
  }

  void scope(Statement& statement, std::string_view closer) {
    statement.kind = Kind::scope;
    while (in_.peek().kind == Lex::name) {
      statement.expressions.push_back(in_.target());
      in_.expect("=");
      statement.expressions.push_back(in_.expression());
      in_.accept(",");
    }
    last_body(statement, closer);
  }

  ExpressionParser in_;
  int loops_ = 0;  // that enclose this position
};

}  // namespace

Block parse(std::string_view source) {
  if (source.size() > kMaxSourceBytes) fail("it is longer than {} bytes", kMaxSourceBytes);
  return Parser(source).block({});
}

}  // namespace hearth::jinja
