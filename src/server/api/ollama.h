#pragma once

#include <chrono>
#include <string>

#include "server/api/routes.h"

namespace hearth::api {

// What each of Ollama's answers starts and ends with.
class OllamaEnvelope {
 public:
  explicit OllamaEnvelope(const Call& call);

  JsonObject opening() const;    // the model and the time
  JsonObject durations() const;  // of the whole request and of loading

 private:
  std::string model_;
  int64_t load_nanoseconds_;  // a router in front says how long the request waited for this process
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

}  // namespace hearth::api
