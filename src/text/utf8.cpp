#include "text/utf8.h"

#include <utf8proc.h>

namespace hearth {

Character first_multibyte_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0xC2 || lead > 0xF4) return {};
  const uint16_t bytes = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes beyond U+10FFFF.
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7F >> bytes);
  for (uint16_t i = 1; i < bytes; ++i) {
    if (i == text.size()) return {.bytes = i, .cut_short = true};
    const auto byte = static_cast<unsigned char>(text[i]);
    if (byte < low || byte > high) return {.bytes = i};
    code = code << 6 | (byte & 0x3F);
    low = 0x80;
    high = 0xBF;
  }
  return {code, bytes, true};
}

void append_character(std::string& text, char32_t code) {
  utf8proc_uint8_t bytes[4];
  text.append(reinterpret_cast<const char*>(bytes), utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes));
}

std::string_view append_complete_characters(std::string& text, std::string_view bytes) {
  size_t valid = 0;
  while (valid < bytes.size()) {
    const Character next = first_character(bytes.substr(valid));
    if (next.cut_short) break;
    if (next.valid) {
      valid += next.bytes;
      continue;
    }
    text += bytes.substr(0, valid);
    append_character(text, kReplacementCharacter);
    bytes.remove_prefix(valid + next.bytes);
    valid = 0;
  }
  text += bytes.substr(0, valid);
  return bytes.substr(valid);
}

bool is_valid_utf8(std::string_view bytes) {
  while (!bytes.empty()) {
    const Character next = first_character(bytes);
    if (!next.valid) return false;
    bytes.remove_prefix(next.bytes);
  }
  return true;
}

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  if (!append_complete_characters(text, bytes).empty()) append_character(text, kReplacementCharacter);
  return text;
}

}  // namespace hearth
