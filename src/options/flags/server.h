#pragma once

#include <string>
#include <vector>

namespace hearth {

struct ServeOptions {
  std::string host = "127.0.0.1";
  int port = 8080;
  std::string alias;
  std::vector<std::string> api_keys;
  std::vector<std::string> cors_origins;
};

}  // namespace hearth
