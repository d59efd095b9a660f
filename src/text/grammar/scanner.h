#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string_view>

#include "text/grammar/grammar.h"
#include "text/utf8.h"

namespace hearth::grammar {

constexpr int kMaxGroupNesting = 200;

struct Counts {
  uint32_t least = 0, most = kUnbounded;
};

// What the parsers of grammars and patterns have in common.
struct Scanner {
  std::string_view rest;

  bool take(std::string_view text) {
    const bool found = rest.starts_with(text);
    if (found) rest.remove_prefix(text.size());
    return found;
  }

  std::string_view take_while_in(std::string_view alphabet) { return take_bytes(rest.find_first_not_of(alphabet)); }
  std::string_view take_until(std::string_view stops) { return take_bytes(rest.find_first_of(stops)); }

  std::string_view take_bytes(size_t count) {
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(taken.size());
    return taken;
  }

  // Nothing at the end, or at bytes that are no UTF-8.
  std::optional<char32_t> take_character() {
    const Character next = rest.empty() ? Character{} : first_character(rest);
    if (!next.valid) return std::nullopt;
    rest.remove_prefix(next.bytes);
    return next.code;
  }

  std::optional<uint32_t> take_count() {
    const std::string_view digits = take_while_in("0123456789");
    if (digits.empty()) return std::nullopt;
    uint32_t count = kUnbounded;  // stays so on overflow
    std::from_chars(digits.data(), digits.data() + digits.size(), count);
    return count;
  }

  // One of * + ? {m} {m,} {,n} {m,n}, with any of `blanks` inside the braces; else nothing is taken.
  std::optional<Counts> take_repetition(std::string_view blanks) {
    if (take("*")) return Counts{};
    if (take("+")) return Counts{1};
    if (take("?")) return Counts{0, 1};
    Scanner ahead = *this;
    if (!ahead.take("{")) return std::nullopt;
    const auto count = [&] {
      ahead.take_while_in(blanks);
      const std::optional<uint32_t> found = ahead.take_count();
      ahead.take_while_in(blanks);
      return found;
    };
    const std::optional<uint32_t> least = count(), most = ahead.take(",") ? count() : least;
    if ((!least && !most) || !ahead.take("}")) return std::nullopt;
    *this = ahead;
    return Counts{least.value_or(0), most.value_or(kUnbounded)};
  }
};

}  // namespace hearth::grammar
