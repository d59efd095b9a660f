#pragma once

#include <cstdint>
#include <string>
#include <variant>

namespace hearth {

struct ModelSource {
  std::string name;  // a path, "random:NAME[:TYPE]" or "owner/repo[:tag]"
  bool from_hub = false;
};

// Replaces or adds a value of a model's metadata.
struct KeyOverride {
  std::string key;
  std::variant<int64_t, float, bool, std::string> value;
};

}  // namespace hearth
