#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/jinja/value.h"

// Python's operations on strings, over UTF-8. A byte that is no UTF-8 counts as a character and passes unchanged.
namespace hearth::jinja {

void append(std::string& text, std::string_view more);  // within the budget

size_t count_characters(std::string_view text);
List characters(std::string_view text);
std::string_view skip_characters(std::string_view text, size_t count);

size_t find(std::string_view text, std::string_view part);  // in linear time; npos if absent

enum class Side : uint8_t { left, right, both };

// Without `set`, white space is stripped.
std::string_view strip(std::string_view text, Side side, std::optional<std::string_view> set = {});

// Without `separator`, runs of white space separate. A negative `limit` is none.
List split(std::string_view text, std::optional<std::string_view> separator, int64_t limit);
List split_from_right(std::string_view text, std::optional<std::string_view> separator, int64_t limit);
List split_lines(std::string_view text);

std::string replace(std::string_view text, std::string_view old, std::string_view replacement, int64_t limit);

enum class Case : uint8_t {
  lower,
  upper,
  capitalized,
  title_of_method,  // a word is a run of letters
  title_of_filter,  // a word follows white space, a hyphen or an opening bracket
};

std::string change_case(std::string_view text, Case wanted);
std::string escape_html(std::string_view text);

}  // namespace hearth::jinja
