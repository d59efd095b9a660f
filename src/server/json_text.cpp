#include "server/json_text.h"

#include <charconv>
#include <cmath>

#include "text/utf8.h"

namespace hearth {
namespace {

// The shortest digits that read back as `value`.
std::string number_text(std::floating_point auto value) {
  if (!std::isfinite(value)) return "null";
  char digits[32];
  return {digits, std::to_chars(digits, digits + sizeof digits, value).ptr};
}

void append_escape(std::string& out, char c) {
  constexpr std::string_view kNamed = "\"\\\n\r\t", kNames = "\"\\nrt", kHex = "0123456789abcdef";
  if (const size_t named = kNamed.find(c); named != std::string_view::npos) {
    out += {'\\', kNames[named]};
  } else {
    out += {'\\', 'u', '0', '0', kHex[c >> 4], kHex[c & 15]};
  }
}

}  // namespace

void append_json_string(std::string& out, std::string_view bytes) {
  out += '"';
  size_t copied = 0;
  for (size_t at = 0; at < bytes.size();) {
    const Character next = first_character(bytes.substr(at));
    // Python's line readers also split at the three line ends beyond ASCII.
    const bool ends_line = next.code == 0x85 || next.code == 0x2028 || next.code == 0x2029;
    if (!next.valid || next.code < ' ' || next.code == '"' || next.code == '\\' || ends_line) {
      out += bytes.substr(copied, at - copied);
      if (!next.valid) {
        append_character(out, kReplacementCharacter);
      } else if (ends_line) {
        out += next.code == 0x85 ? "\\u0085" : next.code == 0x2028 ? "\\u2028" : "\\u2029";
      } else {
        append_escape(out, bytes[at]);
      }
      copied = at + next.bytes;
    }
    at += next.bytes;
  }
  out += bytes.substr(copied);
  out += '"';
}

JsonText::JsonText(float value) : text_(number_text(value)) {}
JsonText::JsonText(double value) : text_(number_text(value)) {}

JsonText JsonText::verbatim(std::string json) {
  JsonText value;
  value.text_ = std::move(json);
  return value;
}

void JsonText::reopen() {
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
}

void JsonText::add_item(const JsonText& item) {
  reopen();
  text_.append(item.text_).append(1, ']');
}

JsonObject::JsonObject(std::initializer_list<std::pair<std::string_view, JsonText>> members) {
  size_t size = 2;
  for (const auto& [name, value] : members) size += name.size() + value.str().size() + 4;
  text_.reserve(size);
  text_ = "{}";
  for (const auto& [name, value] : members) add(name, value);
}

JsonObject& JsonObject::add(std::string_view name, const JsonText& value) {
  reopen();
  append_json_string(text_, name);
  text_.append(1, ':').append(value.str()).append(1, '}');
  return *this;
}

JsonObject& JsonObject::add_all(const JsonObject& other) {
  if (other.text_.size() == 2) return *this;
  reopen();
  text_.append(other.text_, 1);
  return *this;
}

}  // namespace hearth
