#include "format/json_file.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "format/stand_in.h"

namespace hearth {
namespace {

constexpr size_t kMostBytes = 256 << 20;
constexpr int kDeepest = 64;

// Copying or printing a value recurses, so its depth must be bounded.
void check_depth(std::string_view text, std::string_view source) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (quoted) continue;
    if (c == ']' || c == '}') --depth;
    if ((c == '[' || c == '{') && ++depth > kDeepest) fail("{} nests deeper than {} levels", source, kDeepest);
  }
}

}  // namespace

nlohmann::json parse_json(std::string_view text, std::string_view source) {
  if (text.size() > kMostBytes) fail("{} is over {} MiB of JSON", source, kMostBytes >> 20);
  check_depth(text, source);
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::parse_error& error) {
    fail("{} is {}", source,
         error.byte > text.size() ? "cut short" : "not JSON from byte " + std::to_string(error.byte));
  } catch (const nlohmann::json::out_of_range&) {
    fail("{} holds a number that is out of range", source);
  }
}

nlohmann::json read_json(const std::filesystem::path& path) {
  const File file(path);
  reject_stand_in(file.text(), path.string());
  return parse_json(file.text(), path.string());
}

}  // namespace hearth
