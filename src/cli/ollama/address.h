#pragma once

#include <string>
#include <string_view>

namespace hearth {

// What OLLAMA_HOST holds: [SCHEME://][HOST][:PORT][/PATH].
struct OllamaAddress {
  std::string scheme = "http";
  std::string host = "127.0.0.1";  // an IPv6 address has no brackets
  int port = 11434;
  std::string path;

  static OllamaAddress parse(std::string_view text);

  bool is_local() const;
  std::string url() const;  // for a client
};

}  // namespace hearth
