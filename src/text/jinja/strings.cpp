#include "text/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "text/jinja/budget.h"
#include "text/utf8.h"

namespace hearth::jinja {
namespace {

constexpr size_t npos = std::string_view::npos;

void spend_on_characters(size_t bytes) { spend(bytes / 8 + 1); }

bool is_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= 0x1F);
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return code == 0x85 || (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

std::string_view front_character(std::string_view text) { return text.substr(0, first_character(text).bytes); }

std::string_view back_character(std::string_view text) {
  size_t bytes = 1;
  while (bytes < std::min<size_t>(4, text.size()) && is_continuation_byte(text[text.size() - bytes])) ++bytes;
  return text.substr(text.size() - bytes);
}

// The offset of the first character that `wanted` accepts, or the size.
size_t find_character(std::string_view text, bool (*wanted)(char32_t)) {
  size_t at = 0;
  while (at < text.size()) {
    const Character next = first_character(text.substr(at));
    if (wanted(next.code)) break;
    at += next.bytes;
  }
  spend_on_characters(at);
  return at;
}

}  // namespace

void append(std::string& text, std::string_view more) {
  check_string_size(text.size() + more.size());
  spend_on_bytes(more.size());
  text += more;
}

size_t count_characters(std::string_view text) {
  spend_on_characters(text.size());
  size_t count = 0;
  for (; !text.empty(); text.remove_prefix(first_character(text).bytes)) ++count;
  return count;
}

List characters(std::string_view text) {
  List result;
  for (; !text.empty(); text.remove_prefix(first_character(text).bytes)) {
    result.push_back(Value::string(front_character(text)));
  }
  return result;
}

std::string_view skip_characters(std::string_view text, size_t count) {
  spend_on_characters(std::min(count, text.size()));
  for (; count > 0 && !text.empty(); --count) text.remove_prefix(first_character(text).bytes);
  return text;
}

size_t find(std::string_view text, std::string_view part) {
  if (part.empty()) return 0;
  if (part.size() > text.size()) return npos;
  const auto* found = static_cast<const char*>(memmem(text.data(), text.size(), part.data(), part.size()));
  spend_on_bytes(found ? found - text.data() + part.size() : text.size());
  return found ? found - text.data() : npos;
}

std::string_view strip(std::string_view text, Side side, std::optional<std::string_view> set) {
  const auto unwanted = [&](std::string_view character) {
    spend(1);
    return set ? find(*set, character) != npos : is_space(first_character(character).code);
  };
  while (side != Side::right && !text.empty() && unwanted(front_character(text))) {
    text.remove_prefix(front_character(text).size());
  }
  while (side != Side::left && !text.empty() && unwanted(back_character(text))) {
    text.remove_suffix(back_character(text).size());
  }
  return text;
}

List split(std::string_view text, std::optional<std::string_view> separator, int64_t limit) {
  if (separator && separator->empty()) fail("the separator is empty");
  List parts;
  while (true) {
    if (!separator) {
      text = strip(text, Side::left);
      if (text.empty()) return parts;
    }
    const bool last = std::ssize(parts) == limit;
    const size_t end = last ? npos : separator ? find(text, *separator) : find_character(text, is_space);
    parts.push_back(Value::string(text.substr(0, end)));
    if (end >= text.size()) return parts;
    text.remove_prefix(end + (separator ? separator->size() : 0));
  }
}

List split_from_right(std::string_view text, std::optional<std::string_view> separator, int64_t limit) {
  const auto reversed = [](std::string_view forward) {
    spend_on_characters(forward.size());
    std::string backward;
    for (; !forward.empty(); forward.remove_suffix(back_character(forward).size())) backward += back_character(forward);
    return backward;
  };
  List parts = separator ? split(reversed(text), reversed(*separator), limit) : split(reversed(text), {}, limit);
  std::ranges::reverse(parts);
  for (Value& part : parts) part = Value::string(reversed(part.as_string()));
  return parts;
}

List split_lines(std::string_view text) {
  List lines;
  while (!text.empty()) {
    const size_t end = find_character(text, is_line_break);
    lines.push_back(Value::string(text.substr(0, end)));
    text.remove_prefix(end);
    text = skip_characters(text, text.starts_with("\r\n") ? 2 : 1);
  }
  return lines;
}

std::string replace(std::string_view text, std::string_view old, std::string_view replacement, int64_t limit) {
  std::string result;
  for (int64_t done = 0; done != limit; ++done) {
    size_t at = find(text, old);
    if (old.empty() && done > 0) at = text.empty() ? npos : front_character(text).size();
    if (at == npos) break;
    append(result, text.substr(0, at));
    append(result, replacement);
    text.remove_prefix(at + old.size());
  }
  append(result, text);
  return result;
}

std::string change_case(std::string_view text, Case wanted) {
  spend(text.size() / 2);
  std::string result;
  bool raise = wanted != Case::lower;
  while (!text.empty()) {
    const Character next = first_character(text);
    const auto code = static_cast<utf8proc_int32_t>(next.code);
    if (!next.valid) {
      result += text.substr(0, next.bytes);
    } else if (raise && next.code == U'ß') {
      result += wanted == Case::upper || wanted == Case::title_of_filter ? "SS" : "Ss";
    } else {
      append_character(result, raise ? utf8proc_toupper(code) : utf8proc_tolower(code));
    }
    text.remove_prefix(next.bytes);
    if (wanted == Case::capitalized) raise = false;
    if (wanted == Case::title_of_method) raise = !utf8proc_islower(code) && !utf8proc_isupper(code);
    if (wanted == Case::title_of_filter) raise = is_space(code) || std::u32string_view(U"-({[<").find(code) != npos;
  }
  return result;
}

std::string escape_html(std::string_view text) {
  static constexpr std::pair<std::string_view, std::string_view> kEntities[] = {
      {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
  std::string result(text);
  for (const auto& [character, entity] : kEntities) result = replace(result, character, entity, -1);
  return result;
}

}  // namespace hearth::jinja
