#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace hearth {

constexpr char32_t kReplacementCharacter = 0xFFFD;

// The first character of some bytes. Where they are no UTF-8, it is U+FFFD and covers the longest start of a
// character, or else one byte, as the Unicode standard recommends.
struct Character {
  char32_t code = kReplacementCharacter;
  uint16_t bytes = 1;  // so that the whole fits one register
  bool valid = false;
  bool cut_short = false;  // further bytes might make it valid
};

Character first_multibyte_character(std::string_view text);

inline Character first_character(std::string_view text) {  // `text` is not empty
  const auto lead = static_cast<unsigned char>(text[0]);
  return lead < 0x80 ? Character{lead, 1, true} : first_multibyte_character(text);
}

inline bool is_continuation_byte(char byte) { return (byte & 0xC0) == 0x80; }

void append_character(std::string& text, char32_t code);

// Appends `bytes` with U+FFFD for whatever is no UTF-8, except for an unfinished last character, which it returns.
std::string_view append_complete_characters(std::string& text, std::string_view bytes);

bool is_valid_utf8(std::string_view bytes);
std::string valid_utf8(std::string_view bytes);

}  // namespace hearth
