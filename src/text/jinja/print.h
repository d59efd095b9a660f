#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

// Values as text, spelled as Python spells them.
namespace hearth::jinja {

void append_str(std::string& text, const Value& value);
Value to_str(const Value& value);  // a string stays what it is

// The arguments of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
};

std::string to_json(const Value& value, const JsonStyle& style);

// str.format with the fields {}, {0} and {name}.
std::string format_braces(std::string_view pattern, const Arguments& arguments);

// The % operator with %s, %r, %d, %i and %%.
std::string format_percent(std::string_view pattern, const List& values);

}  // namespace hearth::jinja
