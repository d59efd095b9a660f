#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace hearth {

struct PlanOptions {
  // Cards in place of this machine's. The shorter list repeats its last entry.
  std::vector<std::string> gpu_names;
  std::vector<size_t> gpu_bytes;
  std::optional<size_t> host_bytes;
  bool json = false;
  bool measure_again = false;
};

}  // namespace hearth
