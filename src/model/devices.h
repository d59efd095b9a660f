#pragma once

#include "base/cpu_topology.h"
#include "device/cuda/cuda_device.h"
#include "model/plan.h"

namespace hearth {

// The devices that a model may use, and the memory that is free on each.
struct Hardware {
  PerSide<std::shared_ptr<Device>> devices;  // the GPU may be null
  PerSide<Budget> budgets;
};

bool wants_gpu(const LoadSettings& settings);

Hardware find_hardware(const LoadSettings& settings, size_t host_bytes = available_memory());

// The card that the settings ask for, or else the one with most free memory, if there is any.
std::optional<GpuInfo> choose_gpu(const GpuSurvey& survey, const LoadSettings& settings);

}  // namespace hearth
