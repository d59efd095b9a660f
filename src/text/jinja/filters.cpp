// What may follow `|`.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>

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

constexpr size_t kOnlyByName = -1;

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  spend(text.size());
  text = strip(text, Side::both);
  if (text.starts_with('+')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

// Follows a path such as "function.name" or "0".
Value follow(Value value, In path) {
  if (path.is_absent()) return value;
  if (!path.is_string()) return item(value, path);
  for (In part : split(path.as_string(), ".", -1)) {
    const auto index = parse_number<int64_t>(part.as_string());
    value = item(value, index ? Value::integer(*index) : part);
  }
  return value;
}

List copy_of(In iterable) {
  const Value all = elements(iterable);
  spend(all.as_list().size());
  return all.as_list();
}

Value sort_key(In element, In path, In case_sensitive) {
  Value key = follow(element, path);
  if (!key.is_string() || case_sensitive.truth()) return key;
  return Value::string(change_case(key.as_string(), Case::lower));
}

Value sorted(const List& all, In path, In case_sensitive, bool reverse) {
  List keys;
  for (In element : all) keys.push_back(sort_key(element, path, case_sensitive));
  std::vector<size_t> order(all.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return reverse ? keys[b] < keys[a] : keys[a] < keys[b]; });
  for (size_t i = 0; i < all.size(); ++i) keys[i] = all[order[i]];
  return Value::list(std::move(keys));
}

Value sort(In value, Args args) {
  return sorted(copy_of(value), args.get(2, "attribute"), args.get(1, "case_sensitive"),
                args.get(0, "reverse").truth());
}

Value dictsort(In value, Args args) {
  const Value column = Value::integer(args.get(1, "by") == Value::string("value"));
  return sorted(pairs(value.as_dict()), column, args.get(0, "case_sensitive"), args.get(2, "reverse").truth());
}

template <bool greatest>
Value extreme(In value, Args args) {
  const Value order = sorted(copy_of(value), args.get(1, "attribute"), args.get(0, "case_sensitive"), greatest);
  return item(order, Value::integer(0));
}

Value unique(In value, Args args) {
  Dict seen;
  List kept;
  for (In element : copy_of(value)) {
    seen.set(sort_key(element, args.get(1, "attribute"), args.get(0, "case_sensitive")), {});
    if (seen.size() > kept.size()) kept.push_back(element);
  }
  return Value::list(std::move(kept), Type::generator);
}

template <bool keep, bool by_attribute>
Value select(In value, Args args) {
  const Value path = by_attribute ? args.get(0) : Value(), test = args.get(by_attribute);
  const Arguments test_arguments = args.from(by_attribute + 1);
  List kept;
  for (In element : copy_of(value.truth() ? value : Value())) {
    const Value subject = follow(element, path);
    if ((test.is_defined() ? apply_test(test.as_string(), subject, test_arguments) : subject.truth()) == keep) {
      kept.push_back(element);
    }
  }
  return Value::list(std::move(kept), Type::generator);
}

Value map(In value, Args args) {
  const Descent descent;  // it may be asked to apply itself
  const Value path = args.get(kOnlyByName, "attribute"), fallback = args.get(kOnlyByName, "default");
  const Arguments filter_arguments = args.from(1);
  List all = copy_of(value.truth() ? value : Value());
  for (Value& element : all) {
    if (!path.is_defined()) {
      element = apply_filter(args.get(0).as_string(), element, filter_arguments);
    } else if (element = follow(element, path); !element.is_defined()) {
      element = fallback;
    }
  }
  return Value::list(std::move(all), Type::generator);
}

Value join(In value, Args args) {
  const Value path = args.get(1, "attribute"), between = to_str(args.get(0, "d"));
  std::string text;
  std::string_view separator;
  for (In element : copy_of(value)) {
    append(text, std::exchange(separator, between.as_string()));
    append_str(text, follow(element, path));
  }
  return Value::string(text);
}

Value sum(In value, Args args) {
  Value total = args.get(1, "start", Value::integer(0));
  for (In element : copy_of(value)) total = find_operator("+")(total, follow(element, args.get(0, "attribute")));
  return total;
}

Value reverse(In value, Args) { return slice(value.is_string() ? value : elements(value), {}, {}, Value::integer(-1)); }

Value fall_back(In value, Args args) {
  const bool missing = !value.is_defined() || (args.get(1, "boolean").truth() && !value.truth());
  return missing ? args.get(0, "default_value", Value::string("")) : value;
}

std::optional<double> real_of(In value) {
  if (!value.is_defined()) fail("an undefined value is no number");
  if (value.is_number()) return value.as_real();
  return value.is_string() ? parse_number<double>(value.as_string()) : std::nullopt;
}

Value to_float(In value, Args args) {
  const auto number = real_of(value);
  return number ? Value::real(*number) : args.get(0, "default", Value::real(0));
}

Value to_int(In value, Args args) {
  if (value.is_integral()) return Value::integer(value.as_integer());
  if (const auto exact = value.is_string() ? parse_number<int64_t>(value.as_string()) : std::nullopt) {
    return Value::integer(*exact);
  }
  const auto number = real_of(value);
  if (number && std::abs(*number) < 0x1p63) return Value::integer(static_cast<int64_t>(*number));
  return args.get(0, "default", Value::integer(0));
}

Value round(In value, Args args) {
  const double scale = std::pow(10.0, args.get(0, "precision", Value::integer(0)).as_real());
  const Value method = to_str(args.get(1, "method"));
  const double scaled = value.as_real() * scale;
  if (method.as_string() == "ceil") return Value::real(std::ceil(scaled) / scale);
  if (method.as_string() == "floor") return Value::real(std::floor(scaled) / scale);
  return value.is_integral() && scale >= 1 ? value : Value::real(std::nearbyint(scaled) / scale);
}

Value indentation(In width) { return width.is_string() ? width : repeat(Value::string(" "), width.as_integer()); }

Value indent(In value, Args args) {
  const Value margin = indentation(args.get(0, "width", Value::integer(4)));
  const bool first = args.get(1, "first").truth(), blank = args.get(2, "blank").truth();
  const List lines = split_lines(std::string(value.as_string()) + "\n");
  std::string text;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) append(text, "\n");
    if (i == 0 ? first : blank || lines[i].truth()) append_str(text, margin);
    append_str(text, lines[i]);
  }
  return Value::string(text);
}

// As transformers defines it, which is json.dumps and escapes no HTML.
Value tojson(In value, Args args) {
  JsonStyle style{.ensure_ascii = args.get(0, "ensure_ascii").truth(), .sort_keys = args.get(3, "sort_keys").truth()};
  if (const Value width = args.get(1, "indent"); !width.is_absent()) {
    style.indent = indentation(width).as_string();
    style.item_separator = ",";
  }
  if (const Value separators = args.get(2, "separators"); !separators.is_absent()) {
    style.item_separator = item(separators, Value::integer(0)).as_string();
    style.key_separator = item(separators, Value::integer(1)).as_string();
  }
  return Value::string(to_json(value, style));
}

template <Case wanted>
Value cased(In value, Args) {
  return Value::string(change_case(to_str(value).as_string(), wanted));
}

Value trim(In value, Args args) {
  const Value text = to_str(value);
  return find_method(text, "strip")(text, {{args.get(0, "chars")}});
}

Value replace_all(In value, Args args) {
  const Value limit = args.get(2, "count");
  return Value::string(replace(to_str(value).as_string(), to_str(args.get(0, "old")).as_string(),
                               to_str(args.get(1, "new")).as_string(), limit.is_absent() ? -1 : limit.as_integer()));
}

Value escape(In value, Args) {
  return value.is(Type::markup) ? value : Value::string(escape_html(to_str(value).as_string()), Type::markup);
}

Value items(In value, Args) {
  return Value::list(value.is_defined() ? pairs(value.as_dict()) : List(), Type::generator);
}

Value size(In value, Args) { return Value::integer(length(value)); }

constexpr std::pair<std::string_view, Builtin> kFilters[] = {
    {"abs", [](In value, Args) { return value.as_real() < 0 ? find_operator("-")(Value::integer(0), value) : value; }},
    {"capitalize", cased<Case::capitalized>},
    {"count", size},
    {"d", fall_back},
    {"default", fall_back},
    {"dictsort", dictsort},
    {"e", escape},
    {"escape", escape},
    {"first", [](In value, Args) { return item(elements(value), Value::integer(0)); }},
    {"float", to_float},
    {"format",
     [](In value, Args args) { return Value::string(format_percent(to_str(value).as_string(), args.positional)); }},
    {"indent", indent},
    {"int", to_int},
    {"items", items},
    {"join", join},
    {"last", [](In value, Args) { return item(elements(value), Value::integer(-1)); }},
    {"length", size},
    {"list", [](In value, Args) { return Value::list(copy_of(value)); }},
    {"lower", cased<Case::lower>},
    {"map", map},
    {"max", extreme<true>},
    {"min", extreme<false>},
    {"reject", select<false, false>},
    {"rejectattr", select<false, true>},
    {"replace", replace_all},
    {"reverse", reverse},
    {"round", round},
    {"safe", [](In value, Args) { return Value::string(to_str(value).as_string(), Type::markup); }},
    {"select", select<true, false>},
    {"selectattr", select<true, true>},
    {"sort", sort},
    {"string", [](In value, Args) { return to_str(value); }},
    {"sum", sum},
    {"title", cased<Case::title_of_filter>},
    {"tojson", tojson},
    {"trim", trim},
    {"unique", unique},
    {"upper", cased<Case::upper>},
};

}  // namespace

Builtin find_filter(std::string_view name) { return find_named(kFilters, name); }

Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  const Builtin filter = find_filter(name);
  if (!filter) fail("there is no filter {:?}", name);
  return filter(subject, arguments);
}

}  // namespace hearth::jinja
