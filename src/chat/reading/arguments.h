#pragma once

#include <string>
#include <string_view>

#include "chat/reading/symbols.h"

namespace hearth {

// Turns the symbols of a call's arguments into a JSON object as they come. Nothing is taken back, and whatever the
// symbols are, the object is valid once it is complete.
class ArgumentsReader {
 public:
  virtual ~ArgumentsReader() = default;

  virtual bool add(char symbol, std::string& json) = 0;  // returns whether the arguments are complete
};

void append_escaped(std::string& json, std::string_view text);  // as the inside of a JSON string

// The JSON for a number, or for true, false or null in JSON's or Python's spelling. Otherwise empty.
std::string_view json_scalar(std::string_view word);

// Reads JSON, Python's literals and keyword arguments, and Gemma's syntax, or any mixture, which models do write.
class LiteralReader final : public ArgumentsReader {
 public:
  // `outermost` is '{' for an object, whose opening brace or parenthesis may be missing, or '[' for a list.
  explicit LiteralReader(const Spellings& spellings, char outermost = '{')
      : spellings_(spellings), outermost_(outermost) {}

  bool add(char symbol, std::string& json) override;

 private:
  enum class State : uint8_t { start, element, after_key, value, word, string, done };

  void begin_element(char symbol, std::string& json);
  void begin_value(char symbol, std::string& json);
  void open(char bracket, std::string& json);
  void close(std::string& json);
  void add_to_word(char symbol, std::string& json);
  void add_to_string(char symbol, std::string& json);
  bool add_to_escape(char symbol, std::string& json);
  void put(char32_t code, std::string& json);
  void drop_surrogate(std::string& json);

  const Spellings& spellings_;
  char outermost_;
  State state_ = State::start;
  std::string closers_;  // of the objects and lists that are open
  bool first_ = true;    // the innermost of them has no element yet
  bool in_key_ = false;
  char quote_ = 0;
  std::string word_;    // a key or value without quotes, so far
  std::string escape_;  // from its backslash on, while it is incomplete
  char32_t high_surrogate_ = 0;
};

}  // namespace hearth
