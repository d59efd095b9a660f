#include "options/values.h"

#include <iconv.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"

namespace hearth {
namespace {

constexpr size_t kMaxListValues = 4096;

template <class T, class... Base>
bool read_whole(std::string_view text, T& value, Base... base) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base...);
  return error == std::errc() && stop == end;
}

void append_range(std::string_view range, std::vector<std::string>& values) {
  const size_t dash = range.find('-');
  const size_t sign = range.find_first_of("+*", dash);
  const bool multiplies = sign != range.npos && range[sign] == '*';
  const int first = to_int(range.substr(0, dash), multiplies ? 1 : 0);
  const int last = to_int(range.substr(0, sign).substr(dash + 1), first);
  const int step = sign == range.npos ? 1 : to_int(range.substr(sign + 1), multiplies ? 2 : 1);
  for (int64_t value = first; value <= last; value = multiplies ? value * step : value + step) {
    if (values.size() >= kMaxListValues) fail("'{}' makes more than {} values", range, kMaxListValues);
    values.push_back(std::to_string(value));
  }
}

// As PowerShell's > writes it.
std::string from_utf16(std::string& bytes, std::string_view origin) {
  std::string text(bytes.size() / 2 * 3, '\0');
  char *in = bytes.data(), *out = text.data();
  size_t unread = bytes.size(), room = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  if (unread != 0) fail("{} is damaged UTF-16 text; save it as UTF-8", origin);
  text.resize(text.size() - room);
  return text;
}

}  // namespace

int64_t to_int64(std::string_view text, int64_t least, int64_t most) {
  int64_t value = 0;
  if (!read_whole(text, value)) fail("'{}' is not a whole number", text);
  if (value < least) fail("{} is below the least value, {}", value, least);
  if (value > most) fail("{} is above the greatest value, {}", value, most);
  return value;
}

float to_float(std::string_view text) {
  float value = 0;
  if (!read_whole(text, value) || !std::isfinite(value)) fail("'{}' is not a number such as 0.5", text);
  return value;
}

std::optional<bool> as_bool(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "on" || word == "enabled" || word == "true" || word == "1") return true;
  if (word == "off" || word == "disabled" || word == "false" || word == "0") return false;
  return std::nullopt;
}

bool to_bool(std::string_view text) {
  const std::optional<bool> value = as_bool(text);
  if (!value) fail("'{}' is neither on nor off", text);
  return *value;
}

int to_choice(std::string_view text, std::string_view choices) {
  const std::vector<std::string> words = split_list(choices, " ");
  const auto found = std::ranges::find(words, text);
  if (found == words.end()) fail("'{}' is not one of: {}", text, choices);
  return static_cast<int>(found - words.begin());
}

std::vector<std::string> split_list(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    if (const std::string_view part = trimmed(text.substr(start, end - start)); !part.empty()) parts.emplace_back(part);
    start = end + 1;
  }
  return parts;
}

std::vector<std::string> expand_list(std::string_view text) {
  std::vector<std::string> values;
  for (const std::string& part : split_list(text)) {
    if (part.find_first_not_of("0123456789-+*") == part.npos && part.find('-', 1) != part.npos) {
      append_range(part, values);
    } else {
      values.push_back(part);
    }
  }
  if (values.empty()) fail("the list is empty");
  return values;
}

LogitBias to_logit_bias(std::string_view text) {
  const size_t sign = text.find_first_of("+-", 1);
  if (sign == text.npos) fail("'{}' is not a token and a signed bias, such as 15043+1.5 or 15043-inf", text);
  const std::string_view bias = text.substr(text[sign] == '+' ? sign + 1 : sign);
  return {to_int(text.substr(0, sign), 0), bias == "-inf" ? -INFINITY : to_float(bias)};
}

std::string unescape(std::string_view text) {
  constexpr std::string_view kLetters = "nrt\\'\"", kMeanings = "\n\r\t\\'\"";
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view escape = text[i] == '\\' ? text.substr(i + 1, 3) : "";
    if (uint8_t byte = 0; escape.size() == 3 && escape[0] == 'x' && read_whole(escape.substr(1), byte, 16)) {
      result += static_cast<char>(byte);
      i += 3;
    } else if (const size_t letter = escape.empty() ? kLetters.npos : kLetters.find(escape[0]);
               letter != kLetters.npos) {
      result += kMeanings[letter];
      ++i;
    } else {
      result += text[i];
    }
  }
  return result;
}

std::string clean_text(std::string bytes, std::string_view origin) {
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) bytes = from_utf16(bytes, origin);
  if (bytes.find('\0') != bytes.npos) fail("{} is not UTF-8 text; if it is UTF-16, save it as UTF-8", origin);
  if (bytes.find('\n') == bytes.npos) std::ranges::replace(bytes, '\r', '\n');
  size_t kept = 0;
  for (size_t i = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; i < bytes.size(); ++i) {
    if (bytes[i] != '\r' || bytes[i + 1] != '\n') bytes[kept++] = bytes[i];
  }
  bytes.resize(kept);
  return bytes;
}

std::string read_text_file(const std::string& path) { return clean_text(read_file(path), path); }

}  // namespace hearth
