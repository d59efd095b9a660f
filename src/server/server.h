#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "chat/chat.h"

namespace hearth {

struct ServerSettings {
  std::string host = "127.0.0.1";
  int port = 8080;                        // 0: any free one. The address is logged.
  std::vector<std::string> api_keys;      // if there are any, a request needs one
  std::vector<std::string> cors_origins;  // allowed beside local ones; "*" allows all
  int max_tokens = -1;                    // for a request that names no limit
  std::string template_variables;         // a JSON object, or empty; a request's own override these
};

struct ServedModel {
  std::string name;                       // its id in the API
  std::shared_ptr<const ModelFile> file;  // kept while the server runs
  std::unique_ptr<Chat> chat;
};

// Opens the port, answers 503 while `load` runs on this thread, and then serves until SIGINT or SIGTERM. Throws what
// `load` throws, and Error if the port cannot be opened.
void serve(const ServerSettings& settings, const std::function<ServedModel()>& load);

}  // namespace hearth
