#pragma once

#include <memory>
#include <span>
#include <vector>

#include "device/device.h"

namespace hearth {

// Loads the programs of a tensor split, one on each device, and runs them together as one. The first is of this
// process; of the others, all are or none is.
std::unique_ptr<Executable> load_tensor_group(std::span<Device* const> devices, std::vector<Program> shards,
                                              const Capacity& capacity);

// Seconds for one small Gather among the devices of this process. Fails if its sums come out wrong.
double time_gather(std::span<Device* const> devices);

}  // namespace hearth
