#pragma once

#include <array>
#include <vector>

#include "device/device.h"

namespace hearth {

class HostExecutable;

// Runs Gather for the devices that compute in host memory.
class HostGather {
 public:
  static size_t bytes(const Program& program, const Capacity& capacity);

  void run(const Gather& op, const HostExecutable& values);

 private:
  std::array<std::vector<float>, 2> outboxes_;  // [part][row][width], used in turn
  size_t turn_ = 0;
};

}  // namespace hearth
