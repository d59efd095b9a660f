// Python's methods of strings, lists and dictionaries, and the global functions of Jinja and transformers.
#include <algorithm>
#include <ctime>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/print.h"
#include "text/jinja/strings.h"

namespace hearth::jinja {
namespace {

using Type = Value::Type;
using In = const Value&;
using Args = const Arguments&;
using Named = std::pair<std::string_view, Builtin>;

std::optional<std::string_view> optional_string(In value) {
  if (value.is_absent()) return std::nullopt;
  return value.as_string();
}

template <Side side>
Value stripped(In text, Args args) {
  return Value::string(strip(text.as_string(), side, optional_string(args.get(0))));
}

template <Case wanted>
Value cased(In text, Args) {
  return Value::string(change_case(text.as_string(), wanted));
}

template <auto splitter>
Value parts(In text, Args args) {
  return Value::list(splitter(text.as_string(), optional_string(args.get(0, "sep")),
                              args.get(1, "maxsplit", Value::integer(-1)).as_integer()));
}

template <Side side>
Value has_affix(In text, Args args) {
  const Value range = args.positional.size() > 1 ? slice(text, args.get(1), args.get(2), {}) : text;
  const Value wanted = args.get(0);
  return Value::boolean(std::ranges::any_of(wanted.is(Type::tuple) ? wanted.as_list() : List{wanted}, [&](In affix) {
    spend_on_bytes(affix.as_string().size());
    return side == Side::left ? range.as_string().starts_with(affix.as_string())
                              : range.as_string().ends_with(affix.as_string());
  }));
}

template <Side side>
Value without_affix(In text, Args args) {
  const size_t bytes = has_affix<side>(text, args).truth() ? args.get(0).as_string().size() : 0;
  return Value::string(text.as_string().substr(side == Side::left ? bytes : 0, text.as_string().size() - bytes));
}

template <auto splitter>
Value position_of(In text, Args args) {
  const int64_t skipped = args.positional.size() > 1 ? length(slice(text, {}, args.get(1), {})) : 0;
  const List sides = splitter(slice(text, args.get(1), args.get(2), {}).as_string(), args.get(0).as_string(), 1);
  return Value::integer(sides.size() == 2 ? skipped + length(sides[0]) : -1);
}

Value refuse_change(In object, Args) { fail("a template may not change a {}", object.type_name()); }

constexpr Named kStringMethods[] = {
    {"strip", stripped<Side::both>},
    {"lstrip", stripped<Side::left>},
    {"rstrip", stripped<Side::right>},
    {"lower", cased<Case::lower>},
    {"upper", cased<Case::upper>},
    {"capitalize", cased<Case::capitalized>},
    {"title", cased<Case::title_of_method>},
    {"split", parts<split>},
    {"rsplit", parts<split_from_right>},
    {"splitlines", [](In text, Args) { return Value::list(split_lines(text.as_string())); }},
    {"startswith", has_affix<Side::left>},
    {"endswith", has_affix<Side::right>},
    {"removeprefix", without_affix<Side::left>},
    {"removesuffix", without_affix<Side::right>},
    {"find", position_of<split>},
    {"rfind", position_of<split_from_right>},
    {"count",
     [](In text, Args args) {
       return Value::integer(std::ssize(split(text.as_string(), args.get(0).as_string(), -1)) - 1);
     }},
    {"replace", [](In text, Args args) { return apply_filter("replace", text, args); }},
    {"join", [](In text, Args args) { return apply_filter("join", args.get(0), {{text}}); }},
    {"format", [](In text, Args args) { return Value::string(format_braces(text.as_string(), args)); }},
};

constexpr Named kListMethods[] = {
    {"count",
     [](In list, Args args) {
       return Value::integer(std::count(list.as_list().begin(), list.as_list().end(), args.get(0)));
     }},
    {"index",
     [](In list, Args args) {
       const List& all = list.as_list();
       const auto found = std::find(all.begin(), all.end(), args.get(0));
       if (found == all.end()) fail("the value is not in the list");
       return Value::integer(found - all.begin());
     }},
    {"append", refuse_change},
    {"extend", refuse_change},
    {"insert", refuse_change},
    {"pop", refuse_change},
};

constexpr Named kDictMethods[] = {
    {"get",
     [](In dict, Args args) {
       const Value* found = dict.as_dict().find(args.get(0));
       return found ? *found : args.get(1, {}, Value::none());
     }},
    {"items", [](In dict, Args) { return Value::list(pairs(dict.as_dict())); }},
    {"keys", [](In dict, Args) { return elements(dict); }},
    {"values",
     [](In dict, Args) {
       List values;
       for (const auto& [key, value] : dict.as_dict()) values.push_back(value);
       return Value::list(std::move(values));
     }},
    {"copy", [](In dict, Args) { return dict; }},
};

Value cycle(In loop, Args args) {
  if (args.positional.empty()) fail("there is nothing to cycle through");
  return args.positional[loop.as_loop().index % std::ssize(args.positional)];
}

Value range(In, Args args) {
  const Range range = make_range(args);
  List numbers;
  for (int64_t index = 0; index < range.size; ++index) numbers.push_back(range.at(index));
  return Value::list(std::move(numbers));
}

Value strftime_now(In, Args args) {
  const std::string format(args.get(0, "format").as_string());
  spend(format.size());
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  char text[1024];
  return Value::string({text, std::strftime(text, sizeof text, format.c_str(), &local)});
}

constexpr Named kGlobals[] = {
    {"range", range},
    {"dict", [](In, Args args) { return Value::dict(make_dict(args)); }},
    {"strftime_now", strftime_now},
    {"raise_exception",
     [](In, Args args) -> Value { fail("{}", replace(to_str(args.get(0, "message")).as_string(), "\n", " ", -1)); }},
};

}  // namespace

Builtin find_method(const Value& object, std::string_view name) {
  if (object.is(Type::dict)) return find_named(kDictMethods, name);
  if (object.is_string()) return find_named(kStringMethods, name);
  if (object.is_list()) return find_named(kListMethods, name);
  return object.is(Type::loop) && name == "cycle" ? cycle : nullptr;
}

Builtin find_global(std::string_view name) { return find_named(kGlobals, name); }

// Unsigned sums wrap around, where those on the way to the last number could overflow.
Value Range::at(int64_t index) const {
  return Value::integer(static_cast<int64_t>(start + static_cast<uint64_t>(index) * step));
}

Range make_range(const Arguments& arguments) {
  constexpr uint64_t kMaxRange = 100'000;  // as in Jinja's sandbox
  const bool has_start = arguments.positional.size() > 1;
  const int64_t start = has_start ? arguments.get(0).as_integer() : 0, stop = arguments.get(has_start).as_integer();
  const int64_t step = arguments.get(2, {}, Value::integer(1)).as_integer();
  if (step == 0) fail("a range's step is zero");
  if (step < 0 ? start <= stop : start >= stop) return {};
  const uint64_t distance = static_cast<uint64_t>(std::max(start, stop)) - std::min(start, stop);
  const uint64_t size = (distance - 1) / (step < 0 ? -static_cast<uint64_t>(step) : step) + 1;
  if (size > kMaxRange) fail("a range has more than {} numbers", kMaxRange);
  return {start, step, static_cast<int64_t>(size)};
}

Dict make_dict(const Arguments& arguments) {
  const Value source = arguments.get(0);
  const Value entries = source.is(Type::dict) ? Value::list(pairs(source.as_dict())) : elements(source);
  Dict dict;
  for (In pair : entries.as_list()) {
    if (pair.as_list().size() != 2) fail("a dictionary is made of pairs");
    dict.set(pair.as_list()[0], pair.as_list()[1]);
  }
  for (const auto& [name, value] : arguments.named) dict.set(name, value);
  return dict;
}

List pairs(const Dict& dict) {
  List all;
  for (const auto& [key, value] : dict) all.push_back(Value::list({key, value}, Type::tuple));
  return all;
}

}  // namespace hearth::jinja
