#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hearth {

enum class Numa : uint8_t { distribute, isolate, as_started };

// Beside LoadSettings.
struct MemoryOptions {
  bool lock = false;
  std::string instruction_set;  // empty: the best
  std::vector<int> cpus;        // empty: as the process was started
  Numa numa = Numa::as_started;
  std::optional<int> niceness;
};

}  // namespace hearth
