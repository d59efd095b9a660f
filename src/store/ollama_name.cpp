#include "store/ollama_name.h"

#include <algorithm>
#include <cctype>

#include "base/ascii.h"
#include "base/error.h"

namespace hearth {
namespace {

bool is_part(std::string_view part, std::string_view punctuation, size_t longest = 80) {
  const auto is_letter = [](char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; };
  return !part.empty() && part.size() <= longest && is_letter(part[0]) &&
         std::ranges::all_of(part, [&](char c) { return is_letter(c) || punctuation.find(c) != punctuation.npos; });
}

}  // namespace

std::optional<OllamaName> OllamaName::parse(std::string_view text) {
  for (const std::string_view scheme : {"https://", "http://"}) {
    if (text.starts_with(scheme)) text.remove_prefix(scheme.size());
  }
  OllamaName name;
  if (const size_t colon = text.find_last_of(":/"); colon != text.npos && text[colon] == ':') {
    name.tag = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  bool is_complete = false;
  for (std::string* part : {&name.model, &name.owner, &name.host}) {
    const size_t slash = text.rfind('/');
    *part = text.substr(slash + 1);
    text = text.substr(0, slash);
    is_complete = slash == text.npos;
    if (is_complete) break;
  }
  if (lower_case(name.host) == "ollama.com") name.host = kOllamaRegistry;
  const bool is_valid = is_complete && is_part(name.host, "-.:", 255) && is_part(name.owner, "-") &&
                        is_part(name.model, "-.") && is_part(name.tag, "-.");
  return is_valid ? std::optional(name) : std::nullopt;
}

OllamaName OllamaName::parse_or_fail(std::string_view text) {
  const std::optional<OllamaName> name = parse(text);
  if (!name) fail("invalid model name {:?}; a name looks like gemma4:31b or owner/model:tag", text.substr(0, 200));
  return *name;
}

std::string OllamaName::whole() const { return host + '/' + owner + '/' + model + ':' + tag; }

std::string OllamaName::brief() const {
  if (lower_case(host) != kOllamaRegistry) return whole();
  return (lower_case(owner) == "library" ? "" : owner + '/') + model + ':' + tag;
}

bool OllamaName::operator==(const OllamaName& other) const { return lower_case(whole()) == lower_case(other.whole()); }

}  // namespace hearth
