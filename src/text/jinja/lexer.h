#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hearth::jinja {

struct Lexeme {
  enum class Kind : uint8_t { text, print_begin, block_begin, tag_end, name, string, integer, real, symbol, end };

  Kind kind;
  int line;
  std::string text;  // a string's is without quotes and escapes
};

// With Jinja's trim_blocks and lstrip_blocks. The last lexeme is of the kind `end`.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace hearth::jinja
