#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace hearth::jinja {
namespace {

using Type = Value::Type;
using In = const Value&;

[[noreturn]] void overflow() { fail("an integer needs more than 64 bits"); }

// Whether an operation on these is one on integers. Fails unless both are numbers.
bool integral(const char* symbol, In left, In right) {
  if (!left.is_number() || !right.is_number()) {
    fail("{} {} {} is not possible", left.type_name(), symbol, right.type_name());
  }
  return left.is_integral() && right.is_integral();
}

Value concatenate(In left, In right) { return Value::joined(to_str(left), to_str(right).as_string()); }

Value add(In left, In right) {
  if (left.is(Type::string) && right.is(Type::string)) return concatenate(left, right);
  if (left.is_string() && right.is_string()) {  // markup escapes what is added to it
    const auto escaped = [](In side) {
      return side.is(Type::markup) ? std::string(side.as_string()) : escape_html(side.as_string());
    };
    return Value::string(escaped(left) + escaped(right), Type::markup);
  }
  if (left.is_list() && left.type() == right.type()) {
    List both = left.as_list();
    both.insert(both.end(), right.as_list().begin(), right.as_list().end());
    return Value::list(std::move(both), left.type());
  }
  if (!integral("+", left, right)) return Value::real(left.as_real() + right.as_real());
  int64_t sum = 0;
  if (__builtin_add_overflow(left.as_integer(), right.as_integer(), &sum)) overflow();
  return Value::integer(sum);
}

Value subtract(In left, In right) {
  if (!integral("-", left, right)) return Value::real(left.as_real() - right.as_real());
  int64_t difference = 0;
  if (__builtin_sub_overflow(left.as_integer(), right.as_integer(), &difference)) overflow();
  return Value::integer(difference);
}

int64_t product(int64_t left, int64_t right) {
  int64_t result = 0;
  if (__builtin_mul_overflow(left, right, &result)) overflow();
  return result;
}

Value multiply(In left, In right) {
  if (left.is_string() || left.is_list()) return repeat(left, right.as_integer());
  if (right.is_string() || right.is_list()) return repeat(right, left.as_integer());
  if (!integral("*", left, right)) return Value::real(left.as_real() * right.as_real());
  return Value::integer(product(left.as_integer(), right.as_integer()));
}

Value divide(In left, In right) {
  integral("/", left, right);
  if (!right.truth()) fail("division by zero");
  return Value::real(left.as_real() / right.as_real());
}

Value floor_divide(In left, In right) {
  const double quotient = divide(left, right).as_real();
  if (!integral("//", left, right)) return Value::real(std::floor(quotient));
  const int64_t a = left.as_integer(), b = right.as_integer();
  if (b == -1) return Value::integer(product(a, b));
  return Value::integer(a / b - (a % b != 0 && (a < 0) != (b < 0)));
}

Value modulo(In left, In right) {
  if (left.is_string()) {
    return Value::string(format_percent(left.as_string(), right.is(Type::tuple) ? right.as_list() : List{right}));
  }
  return subtract(left, multiply(floor_divide(left, right), right));
}

Value power(In left, In right) {
  if (!integral("**", left, right) || right.as_integer() < 0) {
    return Value::real(std::pow(left.as_real(), right.as_real()));
  }
  int64_t result = 1;
  for (int64_t i = 0; i < right.as_integer(); ++i, spend(1)) result = product(result, left.as_integer());
  return Value::integer(result);
}

bool contains(In container, In part) {
  if (container.is_string()) return find(container.as_string(), part.as_string()) != std::string_view::npos;
  if (container.is(Type::dict)) return container.as_dict().find(part) != nullptr;
  const Value list = elements(container);
  return std::ranges::any_of(list.as_list(), [&](In element) { return element == part; });
}

constexpr std::pair<std::string_view, Operator> kOperators[] = {
    {"+", add},
    {"-", subtract},
    {"*", multiply},
    {"/", divide},
    {"//", floor_divide},
    {"%", modulo},
    {"**", power},
    {"~", concatenate},
    {"==", [](In a, In b) { return Value::boolean(a == b); }},
    {"!=", [](In a, In b) { return Value::boolean(a != b); }},
    {"<", [](In a, In b) { return Value::boolean(a < b); }},
    {"<=", [](In a, In b) { return Value::boolean(a < b || a == b); }},
    {">", [](In a, In b) { return Value::boolean(b < a); }},
    {">=", [](In a, In b) { return Value::boolean(b < a || a == b); }},
    {"in", [](In a, In b) { return Value::boolean(contains(b, a)); }},
    {"not in", [](In a, In b) { return Value::boolean(!contains(b, a)); }},
};

Value loop_attribute(const Loop& loop, std::string_view name) {
  const int64_t index = loop.index, size = loop.size;
  if (name == "index") return Value::integer(index + 1);
  if (name == "index0") return Value::integer(index);
  if (name == "first") return Value::boolean(index == 0);
  if (name == "last") return Value::boolean(index == size - 1);
  if (name == "length") return Value::integer(size);
  if (name == "revindex") return Value::integer(size - index);
  if (name == "revindex0") return Value::integer(size - index - 1);
  if (name == "previtem") return loop.previous;
  if (name == "nextitem") return loop.next;
  if (name == "depth" || name == "depth0") return Value::integer(name == "depth");
  return {};
}

Value entry(In object, std::string_view name) {
  if (object.is(Type::loop)) return loop_attribute(object.as_loop(), name);
  const Value* found = object.is(Type::dict)    ? object.as_dict().find(name)
                       : object.is(Type::space) ? object.as_space().find(name)
                                                : nullptr;
  return found ? *found : Value();
}

Value bound_method(In object, std::string_view name) {
  const Builtin method = find_method(object, name);
  if (!method) return {};
  return Value::function([=](const Arguments& arguments) { return method(object, arguments); }, object);
}

}  // namespace

Operator find_operator(std::string_view symbol) { return find_named(kOperators, symbol); }

Value attribute(In object, std::string_view name) {
  if (!object.is_defined()) fail("{:?} is asked of an undefined value", name);
  Value method = bound_method(object, name);
  return method.is_defined() ? std::move(method) : entry(object, name);
}

Value item(In object, In key) {
  if (!object.is_defined()) fail("an element is asked of an undefined value");
  if (object.is(Type::dict)) {
    if (const Value* found = object.as_dict().find(key)) return *found;
  }
  if (key.is_string()) return attribute(object, key.as_string());
  if (!key.is_integral() || !(object.is_list() || object.is_string())) return {};
  const int64_t size = length(object);
  const int64_t index = key.as_integer() < 0 ? key.as_integer() + size : key.as_integer();
  if (index < 0 || index >= size) return {};
  if (object.is_list()) return object.as_list()[index];
  return slice(object, Value::integer(index), Value::integer(index + 1), {});
}

Value slice(In object, In start, In stop, In step) {
  if (!object.is_list() && !object.is_string()) fail("{} cannot be sliced", object.type_name());
  const int64_t size = length(object);
  const int64_t stride = step.is_absent() ? 1 : std::clamp(step.as_integer(), -size - 1, size + 1);
  if (stride == 0) fail("a slice's step is zero");
  const int64_t lowest = stride < 0 ? -1 : 0, highest = size + lowest;
  const auto position = [&](In bound, int64_t fallback) {
    if (bound.is_absent()) return fallback;
    return std::clamp(bound.as_integer() < 0 ? bound.as_integer() + size : bound.as_integer(), lowest, highest);
  };
  const int64_t from = position(start, stride < 0 ? highest : lowest);
  const int64_t to = position(stop, stride < 0 ? lowest : highest);
  if (object.is_string() && stride == 1) {
    const std::string_view tail = skip_characters(object.as_string(), from);
    return Value::string(tail.substr(0, tail.size() - skip_characters(tail, std::max<int64_t>(to - from, 0)).size()));
  }
  const Value all = elements(object);
  List chosen;
  for (int64_t i = from; stride < 0 ? i > to : i < to; i += stride) chosen.push_back(all.as_list()[i]);
  if (object.is_list()) return Value::list(std::move(chosen), object.type());
  std::string text;
  for (In character : chosen) text += character.as_string();
  return Value::string(text);
}

Value elements(In iterable) {
  if (iterable.is_list()) return iterable;
  if (iterable.is_string()) return Value::list(characters(iterable.as_string()));
  List keys;
  if (iterable.is(Type::dict)) {
    for (const auto& [key, value] : iterable.as_dict()) keys.push_back(key);
  } else if (iterable.is_defined()) {
    fail("{} is not iterable", iterable.type_name());
  }
  return Value::list(std::move(keys));
}

int64_t length(In value) {
  if (value.is_string()) return static_cast<int64_t>(count_characters(value.as_string()));
  if (value.is_list()) return std::ssize(value.as_list());
  if (value.is(Type::dict)) return std::ssize(value.as_dict());
  if (value.is(Type::loop)) return value.as_loop().size;
  if (value.is_defined()) fail("{} has no length", value.type_name());
  return 0;
}

Value repeat(In sequence, int64_t times) {
  if (!sequence.truth() || times < 0) times = 0;
  if (sequence.is_string()) {
    check_string_size(product(std::ssize(sequence.as_string()), times));
    std::string text;
    for (int64_t i = 0; i < times; ++i) append(text, sequence.as_string());
    return Value::string(text, sequence.type());
  }
  const List& once = sequence.as_list();
  const int64_t size = product(std::ssize(once), times);
  check_list_size(size);
  List all;
  all.reserve(size);
  while (std::ssize(all) < size) all.insert(all.end(), once.begin(), once.end());
  return Value::list(std::move(all), sequence.type());
}

}  // namespace hearth::jinja
