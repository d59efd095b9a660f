#pragma once

#include "base/cpu_topology.h"
#include "device/cuda/cuda_device.h"
#include "model/plan.h"

namespace hearth {

// The devices that a model may use, and the memory that is free on each.
struct Hardware {
  PerSide<std::shared_ptr<Device>> devices;  // null after the last
  PerSide<Budget> budgets;
  PerSide<std::optional<GpuInfo>> cards;  // of this process
  LinkTimer link;

  Side add(std::shared_ptr<Device> device, size_t bytes, double bytes_per_second = 0);  // the host first
  void add(const GpuInfo& gpu);

  // Every start times the link, which also tests it. Where the mode is left open, the first time ever taken between the
  // same devices in the same `setting` counts, as the mode changes the text.
  void time_link_with(LinkTimer timer, const std::string& setting, const LoadSettings& settings);
};

bool wants_gpu(const LoadSettings& settings);

Hardware find_hardware(const LoadSettings& settings, size_t host_bytes = available_memory(),
                       const std::function<GpuSurvey()>& survey = find_gpus);

// The cards that the settings name, or else all. One that is named twice is two, each with half of its memory.
std::vector<GpuInfo> choose_gpus(const GpuSurvey& survey, const LoadSettings& settings);

// A CPU that takes a GPU's place. It keeps all its weights in RAM.
std::shared_ptr<Device> make_cpu_member(int threads);

}  // namespace hearth
