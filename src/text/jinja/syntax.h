#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace hearth::jinja {

struct Expression {
  // Each with its operands.
  enum class Kind : uint8_t {
    constant,
    variable,
    list,         // the elements
    tuple,        // the elements
    dict,         // keys and values in turn
    attribute,    // the object
    item,         // the object, the key
    slice,        // the object, start, stop, step
    call,         // the callee, the arguments
    filter,       // the subject, the arguments
    test,         // the subject, the arguments
    keyword,      // the value of the argument `name`
    binary,       // left, right
    both,         // left, right
    either,       // left, right
    negation,     // the operand
    conditional,  // the condition, the value if it holds, the value if not
    body,         // stands for the text of the enclosing `set` or `filter` block
  };

  Expression(Kind kind = Kind::constant, std::string name = {});
  Expression(const Expression&);
  Expression(Expression&&) noexcept;
  Expression& operator=(Expression&&) noexcept;
  ~Expression();

  Kind kind;
  int height = 1;  // bounded, so that evaluating and destroying may recurse
  std::string name;
  Value constant;
  Operator apply = nullptr;
  Builtin builtin = nullptr;  // null for an unknown filter or test, which is an error only once it is reached
  std::vector<Expression> operands;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  // Each with its expressions and blocks.
  enum class Kind : uint8_t {
    print,       // the value; for a `filter` block, its body
    branch,      // the conditions; a block for each, and perhaps one for `else`
    loop,        // the target, the iterable, perhaps a condition; the body, perhaps one for `else`
    assign,      // the target, the value; for a `set` block, its body
    macro,       // the name, then a keyword for each parameter; the body
    scope,       // targets and values in turn; the body
    leave_loop,  // break
    next_turn,   // continue
  };

  Kind kind;
  int line;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

Block parse(std::string_view source);

}  // namespace hearth::jinja
