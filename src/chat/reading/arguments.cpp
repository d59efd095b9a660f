#include "chat/reading/arguments.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <utility>

#include "base/ascii.h"
#include "text/utf8.h"

namespace hearth {
namespace {

constexpr size_t kMaxDepth = 60;  // a bracket below it is text; clients and later requests limit nesting too

bool is_one_of(char symbol, std::string_view symbols) { return symbols.find(symbol) != symbols.npos; }
bool is_quote(char symbol) { return symbol == '"' || symbol == '\'' || symbol == kQuote; }
bool is_closer(char symbol) { return is_one_of(symbol, "}])"); }

bool is_json_number(std::string_view word) {
  const auto sign = [&](std::string_view signs) {
    const bool found = !word.empty() && is_one_of(word[0], signs);
    word.remove_prefix(found);
    return found;
  };
  const auto digits = [&] {
    const size_t count = std::min(word.find_first_not_of("0123456789"), word.size());
    word.remove_prefix(count);
    return count > 0;
  };
  double value = 0;  // JSON parsers refuse what a double cannot hold
  if (std::from_chars(word.data(), word.data() + word.size(), value).ec != std::errc()) return false;
  sign("-");
  if (!sign("0") && !digits()) return false;
  if (sign(".") && !digits()) return false;
  if (!sign("eE")) return word.empty();
  sign("+-");
  return digits() && word.empty();
}

}  // namespace

void append_escaped(std::string& json, std::string_view text) {
  constexpr std::string_view kNamed = "\"\\\n\r\t", kLetters = "\"\\nrt", kHex = "0123456789abcdef";
  for (const char byte : text) {
    if (const size_t named = kNamed.find(byte); named != kNamed.npos) {
      json += {'\\', kLetters[named]};
    } else if (static_cast<uint8_t>(byte) < 0x20) {
      json += {'\\', 'u', '0', '0', kHex[byte >> 4], kHex[byte & 15]};
    } else {
      json += byte;
    }
  }
}

std::string_view json_scalar(std::string_view word) {
  if (word == "true" || word == "True") return "true";
  if (word == "false" || word == "False") return "false";
  if (word == "null" || word == "None") return "null";
  return is_json_number(word) ? word : "";
}

bool LiteralReader::add(char symbol, std::string& json) {
  if (state_ == State::string) {
    add_to_string(symbol, json);
  } else if (state_ == State::word) {
    add_to_word(symbol, json);
  } else if (state_ == State::done || is_blank(symbol)) {
    return state_ == State::done;
  } else if (state_ == State::start) {
    open(outermost_, json);
    if (symbol != outermost_ && symbol != '(') add(symbol, json);
  } else if (state_ == State::element) {
    begin_element(symbol, json);
  } else if (state_ == State::after_key) {
    json += ':';
    state_ = State::value;
    if (symbol != ':' && symbol != '=') add(symbol, json);
  } else {
    begin_value(symbol, json);
  }
  return state_ == State::done;
}

void LiteralReader::begin_element(char symbol, std::string& json) {
  if (symbol == ',') return;
  if (is_closer(symbol)) return close(json);
  if (symbol == kCallClose) {  // the model forgot a bracket
    while (!closers_.empty()) close(json);
    return;
  }
  if (!std::exchange(first_, false)) json += ',';
  in_key_ = closers_.back() == '}';
  begin_value(symbol, json);
}

void LiteralReader::begin_value(char symbol, std::string& json) {
  if (is_quote(symbol)) {
    json += '"';
    quote_ = symbol;
    state_ = State::string;
  } else if (!in_key_ && is_one_of(symbol, "{[(") && closers_.size() < kMaxDepth) {
    open(symbol == '{' ? '{' : '[', json);
  } else {
    state_ = State::word;
    add_to_word(symbol, json);
  }
}

void LiteralReader::open(char bracket, std::string& json) {
  json += bracket;
  closers_ += bracket == '{' ? '}' : ']';
  first_ = true;
  state_ = State::element;
}

void LiteralReader::close(std::string& json) {
  json += closers_.back();
  closers_.pop_back();
  first_ = false;
  state_ = closers_.empty() ? State::done : State::element;
}

// A quote marker ends a word, as a string whose opening one is missing.
void LiteralReader::add_to_word(char symbol, std::string& json) {
  const bool ends = in_key_ ? is_one_of(symbol, ":=,})") : symbol == ',' || is_closer(symbol);
  if (!ends && symbol != kQuote && symbol != kCallClose) {
    word_ += spelled(symbol, spellings_);
    return;
  }
  const std::string_view word = trimmed(word_), scalar = word.empty() ? "null" : json_scalar(word);
  if (in_key_ || symbol == kQuote || scalar.empty()) {
    json += '"';
    append_escaped(json, word);
    json += '"';
  } else {
    json += scalar;
  }
  word_.clear();
  state_ = std::exchange(in_key_, false) ? State::after_key : State::element;
  if (symbol != kQuote) add(symbol, json);
}

void LiteralReader::add_to_string(char symbol, std::string& json) {
  if (!escape_.empty() && add_to_escape(symbol, json)) return;
  if (symbol == '\\' && quote_ != kQuote) {
    escape_ = symbol;
    return;
  }
  drop_surrogate(json);
  if (symbol != quote_) return append_escaped(json, spelled(symbol, spellings_));
  json += '"';
  state_ = std::exchange(in_key_, false) ? State::after_key : State::element;
}

// Returns whether the symbol belongs to the escape. An unknown escape stays as it is, as in Python.
bool LiteralReader::add_to_escape(char symbol, std::string& json) {
  constexpr std::string_view kLetters = "\"'\\/bfnrt", kMeant = "\"'\\/\b\f\n\r\t";
  if (const size_t letter = kLetters.find(symbol); escape_.size() == 1 && letter != kLetters.npos) {
    put(kMeant[letter], json);
    return true;
  }
  if (escape_.size() == 1 ? !is_one_of(symbol, "xuU") : !std::isxdigit(static_cast<uint8_t>(symbol))) {
    drop_surrogate(json);
    append_escaped(json, std::exchange(escape_, {}));
    return false;
  }
  escape_ += symbol;
  if (escape_.size() == (escape_[1] == 'x' ? 4 : escape_[1] == 'u' ? 6 : 10)) {
    uint32_t code = 0;
    std::from_chars(escape_.data() + 2, escape_.data() + escape_.size(), code, 16);
    put(code, json);
  }
  return true;
}

// Ends an escape.
void LiteralReader::put(char32_t code, std::string& json) {
  escape_.clear();
  const bool high = code >= 0xD800 && code < 0xDC00, low = code >= 0xDC00 && code < 0xE000;
  if (low && high_surrogate_ != 0) {
    return append_character(json, 0x10000 + ((std::exchange(high_surrogate_, 0) & 0x3FF) << 10 | (code & 0x3FF)));
  }
  drop_surrogate(json);
  if (high) {
    high_surrogate_ = code;
    return;
  }
  std::string character;
  append_character(character, low || code > 0x10FFFF ? kReplacementCharacter : code);
  append_escaped(json, character);
}

void LiteralReader::drop_surrogate(std::string& json) {
  if (std::exchange(high_surrogate_, 0) != 0) append_character(json, kReplacementCharacter);
}

}  // namespace hearth
