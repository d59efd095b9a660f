// What may follow `is`.
#include "base/error.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace hearth::jinja {
namespace {

using Type = Value::Type;
using In = const Value&;
using Args = const Arguments&;

template <Type type>
Value has_type(In value, Args) {
  return Value::boolean(value.is(type));
}

template <char... symbol>
Value compares(In value, Args args) {
  static constexpr char kSymbol[] = {symbol..., 0};
  return find_operator(kSymbol)(value, args.get(0));
}

template <Case wanted, Case opposite>
Value has_case(In value, Args) {
  const Value text = to_str(value);
  return Value::boolean(change_case(text.as_string(), wanted) == text.as_string() &&
                        change_case(text.as_string(), opposite) != text.as_string());
}

Value leaves(In value, In divisor, int remainder) {
  return Value::boolean(find_operator("%")(value, divisor) == Value::integer(remainder));
}

bool is_iterable(In value) {
  return value.is_string() || value.is_list() || value.is(Type::dict) || !value.is_defined();
}

constexpr std::pair<std::string_view, Builtin> kTests[] = {
    {"defined", [](In value, Args) { return Value::boolean(value.is_defined()); }},
    {"undefined", has_type<Type::undefined>},
    {"none", has_type<Type::none>},
    {"boolean", has_type<Type::boolean>},
    {"integer", has_type<Type::integer>},
    {"float", has_type<Type::real>},
    {"mapping", has_type<Type::dict>},
    {"callable", [](In value, Args) { return Value::boolean(value.is(Type::function) || !value.is_defined()); }},
    {"escaped", has_type<Type::markup>},
    {"true", [](In value, Args) { return Value::boolean(value.is(Type::boolean) && value.truth()); }},
    {"false", [](In value, Args) { return Value::boolean(value.is(Type::boolean) && !value.truth()); }},
    {"number", [](In value, Args) { return Value::boolean(value.is_number()); }},
    {"string", [](In value, Args) { return Value::boolean(value.is_string()); }},
    {"iterable", [](In value, Args) { return Value::boolean(is_iterable(value)); }},
    {"sequence", [](In value, Args) { return Value::boolean(is_iterable(value) && !value.is(Type::generator)); }},
    {"lower", has_case<Case::lower, Case::upper>},
    {"upper", has_case<Case::upper, Case::lower>},
    {"odd", [](In value, Args) { return leaves(value, Value::integer(2), 1); }},
    {"even", [](In value, Args) { return leaves(value, Value::integer(2), 0); }},
    {"divisibleby", [](In value, Args args) { return leaves(value, args.get(0, "num"), 0); }},
    {"sameas",
     [](In value, Args args) { return Value::boolean(value.is(args.get(0).type()) && value == args.get(0)); }},
    {"in", compares<'i', 'n'>},
    {"==", compares<'=', '='>},
    {"eq", compares<'=', '='>},
    {"equalto", compares<'=', '='>},
    {"!=", compares<'!', '='>},
    {"ne", compares<'!', '='>},
    {"<", compares<'<'>},
    {"lt", compares<'<'>},
    {"lessthan", compares<'<'>},
    {"<=", compares<'<', '='>},
    {"le", compares<'<', '='>},
    {">", compares<'>'>},
    {"gt", compares<'>'>},
    {"greaterthan", compares<'>'>},
    {">=", compares<'>', '='>},
    {"ge", compares<'>', '='>},
};

}  // namespace

Builtin find_test(std::string_view name) { return find_named(kTests, name); }

bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  const Builtin test = find_test(name);
  if (!test) fail("there is no test {:?}", name);
  return test(subject, arguments).truth();
}

}  // namespace hearth::jinja
