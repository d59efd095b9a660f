#include "store/presets.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"

namespace hearth {
namespace {

// A comment starts a line or follows a blank, outside quotes, so that JSON and "top_k;top_p" stay whole.
std::string_view without_comment(std::string_view line) {
  bool quoted = false;
  for (size_t i = 0; i < line.size(); ++i) {
    if (quoted && line[i] == '\\') {
      ++i;
    } else if (line[i] == '"') {
      quoted = !quoted;
    } else if (!quoted && (line[i] == ';' || line[i] == '#') && (i == 0 || line[i - 1] == ' ' || line[i - 1] == '\t')) {
      return trimmed(line.substr(0, i));
    }
  }
  return line;
}

std::string_view without_quotes(std::string_view value) {
  const bool is_quoted = value.size() > 1 && value.front() == '"' && value.find('"', 1) == value.size() - 1;
  return is_quoted ? value.substr(1, value.size() - 2) : value;
}

}  // namespace

std::vector<Preset> parse_presets(std::string_view text, std::string_view origin) {
  std::vector<Preset> presets{{"*"}};
  auto section = presets.begin();
  int number = 0;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    ++number;
    end = std::min(text.find('\n', start), text.size());
    const std::string_view line = without_comment(trimmed(text.substr(start, end - start)));
    if (line.empty()) continue;
    if (line.front() == '[') {
      const std::string name(trimmed(line.substr(1, line.size() - 2)));
      if (line.back() != ']' || name.empty()) fail("{}, line {}: a section is written [NAME]", origin, number);
      section = std::ranges::find(presets, lower_case(name), [](const Preset& each) { return lower_case(each.name); });
      if (section == presets.end()) section = presets.insert(section, {name});
      continue;
    }
    const size_t equals = line.find('=');
    const std::string key(trimmed(line.substr(0, equals)));
    const std::string value(equals == line.npos ? "true" : without_quotes(trimmed(line.substr(equals + 1))));
    if (key.empty() || key.find_first_of(" \t") != key.npos) fail("{}, line {}: expected KEY = VALUE", origin, number);
    if (lower_case(key) != "version") section->settings.push_back({key, value, number});
  }
  return presets;
}

}  // namespace hearth
