#pragma once

#include "device/device.h"

namespace hearth {

struct GpuInfo {
  int index = 0;               // among the visible cards: the n of "CUDAn"
  std::string name;            // "NVIDIA GeForce RTX 5060 Ti"
  int compute_capability = 0;  // 90 for 9.0
  int multiprocessors = 0;
  size_t shared_memory = 0;  // the most that one block may have
  size_t total_bytes = 0;
  size_t free_bytes = 0;        // once CUDA has started
  double bytes_per_second = 0;  // of its memory, as the maker counts
};

struct GpuSurvey {
  std::vector<GpuInfo> usable;
  std::vector<std::string> problems;  // a line for each card or driver that is too old
};

// Finds nothing without a driver, or in a build without CUDA.
GpuSurvey find_gpus();

// Only load() touches the card, so a plan can be made for one that is merely described.
std::unique_ptr<Device> make_cuda_device(const GpuInfo& gpu);

}  // namespace hearth
