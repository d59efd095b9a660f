#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

// An answer is read as symbols: valid UTF-8 in which each of a dialect's markers is one byte that UTF-8 never has.
namespace hearth {

constexpr char kThoughtOpen = '\xF5';
constexpr char kThoughtClose = '\xF6';
constexpr char kCallOpen = '\xF7';
constexpr char kCallClose = '\xF8';
constexpr char kQuote = '\xF9';  // around raw strings

constexpr char own_marker(int index) { return static_cast<char>(0xFA + index); }  // a dialect may have four

// No model writes these two. The reader puts them in, because a heading may follow there without any marker.
constexpr char kMessageBegins = '\xFE';
constexpr char kCallEnded = '\xFF';

constexpr bool is_marker(char symbol) { return static_cast<uint8_t>(symbol) >= 0xF5; }
constexpr bool is_blank(char symbol) { return symbol == ' ' || symbol == '\n' || symbol == '\t' || symbol == '\r'; }

constexpr size_t kMarkerCount = 11;
constexpr size_t marker_index(char marker) { return static_cast<uint8_t>(marker) - 0xF5; }
constexpr char marker_at(size_t index) { return static_cast<char>(0xF5 + index); }

using Spellings = std::array<std::string_view, kMarkerCount>;  // of the markers, in order; empty if unused

// The text that a symbol stands for. The view may point at `symbol`.
inline std::string_view spelled(const char& symbol, const Spellings& spellings) {
  return is_marker(symbol) ? spellings[marker_index(symbol)] : std::string_view(&symbol, 1);
}

}  // namespace hearth
