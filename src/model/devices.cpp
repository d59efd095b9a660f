#include "model/devices.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "device/cpu/cpu_device.h"

namespace hearth {
namespace {

std::string name_of(const GpuInfo& gpu) { return "CUDA" + std::to_string(gpu.index); }

std::vector<GpuInfo> named_gpus(const GpuSurvey& survey, const std::vector<std::string>& names) {
  std::vector<GpuInfo> gpus;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(survey.usable, name, name_of);
    if (found == survey.usable.end())
      fail("there is no usable device '{}'; --list-devices shows those there are", name);
    gpus.push_back(*found);
  }
  return gpus;
}

}  // namespace

std::optional<GpuInfo> choose_gpu(const GpuSurvey& survey, const LoadSettings& settings) {
  if (survey.usable.empty() && !survey.problems.empty() && settings.gpu_layers == kAllLayers) {
    fail("all layers are to run on a GPU, but {}", survey.problems.front());
  }
  for (const std::string& problem : survey.problems) log_warning("{}", problem);
  const std::vector<GpuInfo> gpus = settings.devices ? named_gpus(survey, *settings.devices) : survey.usable;
  if (gpus.empty()) {
    if (settings.gpu_layers > 0) log_warning("there is no usable GPU, so every layer runs on the CPU");
    return std::nullopt;
  }
  if (!settings.main_gpu) return std::ranges::max(gpus, {}, &GpuInfo::free_bytes);
  if (*settings.main_gpu < 0 || *settings.main_gpu >= std::ssize(gpus)) {
    fail("the main GPU is number {}, but the GPUs are numbered from 0 to {}", *settings.main_gpu, gpus.size() - 1);
  }
  return gpus[*settings.main_gpu];
}

bool wants_gpu(const LoadSettings& settings) {
  return settings.gpu_layers != 0 && (!settings.devices || !settings.devices->empty());
}

Hardware find_hardware(const LoadSettings& settings, size_t host_bytes) {
  Hardware hardware;
  hardware.devices[kHost] = make_cpu_device({.threads = settings.threads, .memory = host_bytes});
  hardware.budgets[kHost] = {hardware.devices[kHost].get(), host_bytes};
  if (!wants_gpu(settings)) return hardware;
  if (const std::optional<GpuInfo> gpu = choose_gpu(find_gpus(), settings)) {
    hardware.devices[kGpu] = make_cuda_device(*gpu);
    hardware.budgets[kGpu] = {hardware.devices[kGpu].get(), gpu->free_bytes};
  }
  return hardware;
}

}  // namespace hearth
