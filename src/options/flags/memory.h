#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hearth {

// Beside LoadSettings.
struct MemoryOptions {
  bool lock = false;
  std::vector<int> cpus;  // empty: as the process was started
  std::optional<int> niceness;
  std::string split_mode = "layer";
};

}  // namespace hearth
