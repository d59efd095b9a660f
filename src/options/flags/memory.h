#pragma once

#include <optional>
#include <vector>

namespace hearth {

// Beside LoadSettings.
struct MemoryOptions {
  bool lock = false;
  std::vector<int> cpus;  // empty: as the process was started
  std::optional<int> niceness;
};

}  // namespace hearth
