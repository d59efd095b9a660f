#include "text/jinja/template.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <span>

#include "base/error.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"
#include "text/jinja/syntax.h"

namespace hearth::jinja {
namespace {

// What a loop goes through: a list, or else numbers, which are not written out because the loop may end early.
struct Turns {
  Value list;
  Range numbers;
  int64_t index = 0;

  int64_t size() const { return list.is_defined() ? std::ssize(list.as_list()) : numbers.size; }

  Value at(int64_t place) const {
    if (place < 0 || place >= size()) return {};
    return list.is_defined() ? list.as_list()[place] : numbers.at(place);
  }
};

// The variables of the template itself, of one turn of a loop or of one call of a macro.
struct Scope {
  std::shared_ptr<Scope> outer;
  std::vector<std::pair<std::string_view, Value>> variables;
  const Turns* turns = nullptr;  // of a loop
  bool was_read = false;

  // `loop` is made only for a turn that asks for it.
  const Value* read(std::string_view name) {
    const Value* value = find(name);
    if (!value && turns && name == "loop") {
      const int64_t index = turns->index;
      const Loop loop{index, turns->size(), turns->at(index - 1), turns->at(index + 1)};
      value = &variables.emplace_back("loop", Value::loop(loop)).second;
    }
    was_read |= value != nullptr;
    return value;
  }

  Value* find(std::string_view name) {
    spend((1 + variables.size() / 8) * (1 + name.size() / 64));
    for (auto& [candidate, value] : variables) {
      if (candidate == name) return &value;
    }
    return nullptr;
  }

  void set(std::string_view name, Value value) {
    if (Value* old = find(name)) {
      *old = std::move(value);
    } else {
      variables.emplace_back(name, std::move(value));
    }
  }
};

struct Namespace {
  explicit Namespace(Dict initial) : entries(std::move(initial)) {}

  Dict entries;
  Holding holding{sizeof(Namespace) + (entries.size() + 1) * 2 * sizeof(Dict::Entry)};
};

enum class Flow : uint8_t { onward, leave_loop, next_turn };

// Nothing here is restored after a failure, because a failure ends the rendering.
class Renderer {
 public:
  explicit Renderer(const Dict& globals) : globals_(globals) {}

  std::string render(const Block& block) {
    try {
      run(block);
    } catch (const Error& error) {
      fail("line {}: {}", line_, error.what());
    }
    return std::move(output_);
  }

 private:
  using Kind = Expression::Kind;

  Flow run(const Block& block) {
    for (const Statement& statement : block) {
      if (const Flow flow = run(statement); flow != Flow::onward) return flow;
    }
    return Flow::onward;
  }

  Flow run(const Statement& statement) {
    const Descent descent;
    const auto& [kind, line, expressions, blocks] = statement;
    line_ = line;
    switch (kind) {
      case Statement::Kind::print:
        append_str(output_, value_of(statement));
        break;
      case Statement::Kind::assign:
        assign(expressions[0], value_of(statement));
        break;
      case Statement::Kind::branch:
        for (size_t i = 0; i < blocks.size(); ++i) {
          if (i == expressions.size() || evaluate(expressions[i]).truth()) return run(blocks[i]);
        }
        break;
      case Statement::Kind::loop:
        return run_loop(statement);
      case Statement::Kind::macro:
        define_macro(statement);
        break;
      case Statement::Kind::scope:
        enter_scope();
        for (size_t i = 0; i < expressions.size(); i += 2) assign(expressions[i], evaluate(expressions[i + 1]));
        return run_and_leave_scope(blocks[0]);
      case Statement::Kind::leave_loop:
        return Flow::leave_loop;
      case Statement::Kind::next_turn:
        return Flow::next_turn;
    }
    return Flow::onward;
  }

  void enter_scope() { scope_ = std::make_shared<Scope>(Scope{scope_}); }
  void leave_scope() { scope_ = std::shared_ptr(scope_->outer); }

  Flow run_and_leave_scope(const Block& block) {
    const Flow flow = run(block);
    leave_scope();
    return flow;
  }

  Value capture(const Block& block) {
    std::string outer = std::exchange(output_, {});
    const Holding waiting(outer.size());
    run(block);
    return Value::string(std::exchange(output_, std::move(outer)));
  }

  Value value_of(const Statement& statement) {
    if (!statement.blocks.empty()) {
      enter_scope();
      body_text_ = capture(statement.blocks[0]);
      leave_scope();
    }
    return evaluate(statement.expressions.back());
  }

  void assign(const Expression& target, Value value) {
    spend(1);
    if (target.kind == Kind::variable) return scope_->set(target.name, std::move(value));
    if (target.kind == Kind::attribute) {
      ++changes_;
      return evaluate(target.operands[0]).as_space().set(target.name, std::move(value));
    }
    const Value parts = elements(value);
    const size_t count = target.operands.size();
    if (parts.as_list().size() != count) fail("expected {} values to unpack, found {}", count, parts.as_list().size());
    for (size_t i = 0; i < count; ++i) assign(target.operands[i], parts.as_list()[i]);
  }

  Value those_that_pass(const Value& all, const Expression& target, const Expression& condition) {
    List kept;
    enter_scope();
    for (const Value& element : all.as_list()) {
      assign(target, element);
      if (evaluate(condition).truth()) kept.push_back(element);
    }
    leave_scope();
    return Value::list(std::move(kept));
  }

  Turns turns_of(const Statement& loop) {
    const Expression& source = loop.expressions[1];
    if (loop.expressions.size() > 2) {
      return {those_that_pass(elements(evaluate(source)), loop.expressions[0], loop.expressions[2])};
    }
    const bool calls_a_name = source.kind == Kind::call && source.operands[0].kind == Kind::variable;
    if (calls_a_name && source.operands[0].name == "range" && !given("range")) {
      return {.numbers = make_range(evaluate_operands(source, 1))};
    }
    return {elements(evaluate(source))};
  }

  // A turn that read nothing of its own and had no effect would be repeated by every later one, so it ends the loop.
  // Gemma 4's template searches the history from each message with a flag in place of a `break`.
  Flow run_loop(const Statement& loop) {
    const Expression& target = loop.expressions[0];
    Turns turns = turns_of(loop);
    enter_scope();
    if (turns.size() == 0 && loop.blocks.size() > 1) return run_and_leave_scope(loop.blocks[1]);
    Scope& scope = *scope_;
    scope.turns = &turns;
    for (; turns.index < turns.size(); ++turns.index) {
      scope.variables.clear();
      scope.was_read = false;
      assign(target, turns.at(turns.index));
      const std::pair before(output_.size(), changes_);
      if (run(loop.blocks[0]) == Flow::leave_loop) break;
      if (!scope.was_read && before == std::pair(output_.size(), changes_) && target.kind == Kind::variable) break;
    }
    leave_scope();
    return Flow::onward;
  }

  // The macro's hold on its scope is weak, because that scope holds the macro.
  void define_macro(const Statement& macro) {
    const auto call = [this, &macro, home = std::weak_ptr(scope_)](const Arguments& arguments) {
      if (home.expired()) fail("the macro {} is called outside its block", macro.expressions[0].name);
      const int line = line_;
      auto caller = std::exchange(scope_, home.lock());
      enter_scope();
      bind_parameters(macro, arguments);
      Value text = capture(macro.blocks[0]);
      scope_ = std::move(caller);
      line_ = line;
      return text;
    };
    scope_->set(macro.expressions[0].name, Value::function(call, {}));
  }

  void bind_parameters(const Statement& macro, const Arguments& arguments) {
    const std::string& name = macro.expressions[0].name;
    const auto parameters = std::span(macro.expressions).subspan(1);
    if (arguments.positional.size() > parameters.size()) fail("the macro {} is given too many arguments", name);
    spend(4 + parameters.size() * (arguments.named.size() + 1));
    for (size_t i = 0; i < arguments.positional.size(); ++i) scope_->set(parameters[i].name, arguments.positional[i]);
    for (const auto& [keyword, value] : arguments.named) {
      if (std::ranges::count(parameters, keyword, &Expression::name) == 0) {
        fail("the macro {} has no parameter {}", name, keyword);
      }
      scope_->set(keyword, value);
    }
    for (const Expression& parameter : parameters) {
      if (!scope_->find(parameter.name)) scope_->set(parameter.name, evaluate(parameter.operands[0]));
    }
  }

  const Value* given(std::string_view name) {
    for (Scope* scope = scope_.get(); scope; scope = scope->outer.get()) {
      if (const Value* value = scope->read(name)) return value;
    }
    return globals_.find(name);
  }

  Value variable(std::string_view name) {
    if (const Value* value = given(name)) return *value;
    if (name == "namespace") {
      return Value::function(
          [this](const Arguments& arguments) {
            return Value::space(spaces_.emplace_back(make_dict(arguments)).entries);
          },
          {});
    }
    if (const Builtin global = find_global(name)) {
      return Value::function([global](const Arguments& arguments) { return global({}, arguments); }, {});
    }
    return {};
  }

  // The operands from `first` on.
  Arguments evaluate_operands(const Expression& node, size_t first) {
    Arguments arguments;
    for (const Expression& operand : std::span(node.operands).subspan(first)) {
      if (operand.kind == Kind::keyword) {
        arguments.named.emplace_back(operand.name, evaluate(operand));
      } else {
        arguments.positional.push_back(evaluate(operand));
      }
    }
    return arguments;
  }

  Value evaluate_dict(const Expression& node) {
    const List parts = evaluate_operands(node, 0).positional;
    Dict dict;
    for (size_t i = 0; i < parts.size(); i += 2) dict.set(parts[i], parts[i + 1]);
    return Value::dict(std::move(dict));
  }

  // For a value that is about to be looked into or called.
  Value evaluate_defined(const Expression& node) {
    Value value = evaluate(node);
    if (!value.is_defined()) fail("{} is undefined", node.name.empty() ? "a value" : node.name);
    return value;
  }

  Value evaluate(const Expression& node) {
    const Descent descent;
    const std::vector<Expression>& operands = node.operands;
    switch (node.kind) {
      case Kind::constant:
        return node.constant;
      case Kind::variable:
        return variable(node.name);
      case Kind::body:
        return body_text_;
      case Kind::list:
        return Value::list(evaluate_operands(node, 0).positional);
      case Kind::tuple:
        return Value::list(evaluate_operands(node, 0).positional, Value::Type::tuple);
      case Kind::dict:
        return evaluate_dict(node);
      case Kind::attribute:
        return attribute(evaluate_defined(operands[0]), node.name);
      case Kind::item:
      case Kind::slice:
      case Kind::call:
        return follow(evaluate_defined(operands[0]), node);
      default:
        return follow(evaluate(operands[0]), node);
    }
  }

  // The rest of `node`, given the value of its first operand.
  Value follow(Value first, const Expression& node) {
    const std::vector<Expression>& operands = node.operands;
    switch (node.kind) {
      case Kind::item:
        return item(first, evaluate(operands[1]));
      case Kind::slice: {
        const List bounds = evaluate_operands(node, 1).positional;
        return slice(first, bounds[0], bounds[1], bounds[2]);
      }
      case Kind::call:
        return first.as_function()(evaluate_operands(node, 1));
      case Kind::filter:
      case Kind::test:
        if (!node.builtin) fail("there is no {} {:?}", node.kind == Kind::test ? "test" : "filter", node.name);
        return node.builtin(first, evaluate_operands(node, 1));
      case Kind::binary:
        return node.apply(first, evaluate(operands[1]));
      case Kind::both:
        return first.truth() ? evaluate(operands[1]) : first;
      case Kind::either:
        return first.truth() ? first : evaluate(operands[1]);
      case Kind::negation:
        return Value::boolean(!first.truth());
      case Kind::conditional:
        return evaluate(operands[first.truth() ? 1 : 2]);
      default:
        return first;
    }
  }

  const Dict& globals_;
  std::deque<Namespace> spaces_;
  std::shared_ptr<Scope> scope_ = std::make_shared<Scope>();
  std::string output_;
  Value body_text_;
  size_t changes_ = 0;  // to namespaces
  int line_ = 1;
};

}  // namespace

Template::Template(std::string_view source) : body_(parse(source)) {}

Template::~Template() = default;

std::string Template::render(const Dict& variables, const Limits& limits) const {
  const Budget budget(limits);
  return Renderer(variables).render(body_);
}

}  // namespace hearth::jinja
