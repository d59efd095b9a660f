#pragma once

#include <string_view>
#include <utility>

#include "text/jinja/value.h"

// The functions that templates may call. Each lookup gives null for an unknown name.
namespace hearth::jinja {

using Builtin = Value (*)(const Value& subject, const Arguments& arguments);

Builtin find_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_method(const Value& object, std::string_view name);
Builtin find_global(std::string_view name);  // these have no subject

// Fail on an unknown name.
Value apply_filter(std::string_view name, const Value& subject, const Arguments& arguments);
bool apply_test(std::string_view name, const Value& subject, const Arguments& arguments);

// The numbers of Python's range().
struct Range {
  Value at(int64_t index) const;

  int64_t start = 0, step = 1, size = 0;
};

Range make_range(const Arguments& arguments);
Dict make_dict(const Arguments& arguments);  // as Python's dict()
List pairs(const Dict& dict);

template <class T, size_t size>
T find_named(const std::pair<std::string_view, T> (&table)[size], std::string_view name) {
  for (const auto& [candidate, value] : table) {
    if (candidate == name) return value;
  }
  return nullptr;
}

}  // namespace hearth::jinja
