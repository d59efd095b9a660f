#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace hearth {

inline constexpr std::string_view kOllamaRegistry = "registry.ollama.ai";

// Clients choose features by it, so it is that of the Ollama whose API Hearth follows.
inline constexpr const char* kOllamaVersion = "0.32.0";

// [host/][owner/]model[:tag]. Each part is safe as the name of a file and in a URL.
struct OllamaName {
  std::string host{kOllamaRegistry};
  std::string owner = "library";
  std::string model;
  std::string tag = "latest";

  static std::optional<OllamaName> parse(std::string_view text);
  static OllamaName parse_or_fail(std::string_view text);

  std::string whole() const;  // with all four parts
  std::string brief() const;  // without the default host and owner

  bool operator==(const OllamaName& other) const;  // in any letter case
};

}  // namespace hearth
