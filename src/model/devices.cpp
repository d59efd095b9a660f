#include "model/devices.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"
#include "device/cpu/cpu_device.h"
#include "model/speed/kept.h"
#include "model/split/tensor_group.h"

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
    gpus.back().free_bytes /= std::ranges::count(names, name);
  }
  return gpus;
}

// They share the threads, and leave the host a tenth of the memory.
void add_cpu_members(Hardware& hardware, const LoadSettings& settings, size_t host_bytes) {
  const int count = static_cast<int>(settings.devices->size());
  const int threads = settings.threads > 0 ? settings.threads : default_thread_count();
  hardware.budgets[kHost].bytes = host_bytes / 10;
  for (int i = 0; i < count; ++i)
    hardware.add(make_cpu_member(std::max((threads + i) / count, 1)), host_bytes / 10 * 9 / count);
}

}  // namespace

Side Hardware::add(std::shared_ptr<Device> device, size_t bytes, double bytes_per_second) {
  const auto side = static_cast<size_t>(std::ranges::find(devices, nullptr) - devices.begin());
  if (side == devices.size()) fail("a model can be split across at most {} devices", kMostDevices);
  budgets[side] = {device.get(), bytes, bytes_per_second};
  devices[side] = std::move(device);
  return static_cast<Side>(side);
}

void Hardware::add(const GpuInfo& gpu) {
  cards[add(make_cuda_device(gpu), gpu.free_bytes, gpu.bytes_per_second)] = gpu;
}

void Hardware::time_link_with(LinkTimer timer, const std::string& setting, const LoadSettings& settings) {
  link = std::move(timer);
  if (settings.split_mode) return;
  link = [timer = link, devices = devices, setting](const std::vector<Side>& sides) {
    std::string names = setting;
    for (const Side side : sides)
      names += fmt::format(", {} ({})", devices[side]->name(), devices[side]->description());
    return first_link_seconds(names, timer(sides));
  };
}

std::shared_ptr<Device> make_cpu_member(int threads) {
  return make_cpu_device({.threads = threads, .memory = size_t{1} << 50});
}

std::vector<GpuInfo> choose_gpus(const GpuSurvey& survey, const LoadSettings& settings) {
  if (survey.usable.empty() && !survey.problems.empty() && settings.gpu_layers == kAllLayers) {
    fail("all layers are to run on a GPU, but {}", survey.problems.front());
  }
  for (const std::string& problem : survey.problems) log_warning("{}", problem);
  std::vector<GpuInfo> gpus = settings.devices ? named_gpus(survey, *settings.devices) : survey.usable;
  if (gpus.empty() && settings.gpu_layers > 0) log_warning("there is no usable GPU, so every layer runs on the CPU");
  return gpus;
}

bool wants_gpu(const LoadSettings& settings) {
  return settings.gpu_layers != 0 && (!settings.devices || !settings.devices->empty());
}

Hardware find_hardware(const LoadSettings& settings, size_t host_bytes, const std::function<GpuSurvey()>& survey) {
  Hardware hardware;
  hardware.add(
      make_cpu_device({.threads = settings.threads, .memory = host_bytes, .prompt_threads = settings.prompt_threads}),
      host_bytes);
  if (!wants_gpu(settings)) return hardware;
  if (settings.devices && std::ranges::count(*settings.devices, "CPU") == std::ssize(*settings.devices)) {
    add_cpu_members(hardware, settings, host_bytes);
  } else {
    for (const GpuInfo& gpu : choose_gpus(survey(), settings)) hardware.add(gpu);
  }
  const auto timer = [devices = hardware.devices](const std::vector<Side>& sides) {
    std::vector<Device*> members(sides.size());
    std::ranges::transform(sides, members.begin(), [&](Side side) { return devices[side].get(); });
    return time_gather(members);
  };
  hardware.time_link_with(timer, first_variable({"HEARTH_PEER_ACCESS"}) == "0" ? "no peer access" : "one process",
                          settings);
  return hardware;
}

}  // namespace hearth
