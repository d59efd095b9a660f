#pragma once

#include <string>
#include <string_view>

namespace hearth::grammar {

// A value of JSON Schema's `format`.
struct Format {
  std::string pattern;    // every match has the format; empty if there is no such pattern
  bool is_exact = false;  // and hardly a text of the format is left out
};

// Null for a name that the standard does not define, which is a mere annotation.
const Format* find_format(std::string_view name);

}  // namespace hearth::grammar
