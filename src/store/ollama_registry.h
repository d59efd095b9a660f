#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace hearth {

struct PullProgress {
  std::string status;
  std::string hash;  // of the blob that is being fetched, or empty
  size_t total = 0;
  size_t completed = 0;
};

// Fetches a model from the registry that its name has, or for Ollama's own from the mirror that HEARTH_OLLAMA_REGISTRY
// names. `insecure`, or a name that starts with http://, asks for plain HTTP. `report` is called up to 20 times a
// second and may throw to stop; what has come by then is kept for the next pull.
void pull_model(std::string_view name, bool insecure, const std::function<void(const PullProgress&)>& report);

}  // namespace hearth
