#include "model/room.h"

#include <gtest/gtest.h>

#include "device/cpu/cpu_device.h"
#include "model/load.h"

namespace hearth {
namespace {

// With so many MiB free now and without the neighbours, on a described card or else in RAM.
bool gains(bool on_gpu, size_t shared_mib, size_t alone_mib, const LoadSettings& settings) {
  static const Model model = build_model(open_model("random:Llama-3.2-1B:Q8_0"));  // 1250 MiB, and 1024 for 32K tokens
  const auto gpu = make_cuda_device({.compute_capability = 86, .multiprocessors = 20, .shared_memory = 99 << 10});
  std::vector<std::unique_ptr<Device>> cpus;
  const auto budgets = [&](size_t mib) {
    const size_t ram = (on_gpu ? 65536 : mib) << 20;
    cpus.push_back(make_cpu_device({.threads = 1, .memory = ram}));
    return PerSide<Budget>{{{cpus.back().get(), ram}, {on_gpu ? gpu.get() : nullptr, mib << 20}}};
  };
  return gains_by_room(model, settings, budgets(shared_mib), budgets(alone_mib));
}

TEST(Room, IsAskedForOnlyWhenItHelps) {
  for (const bool on_gpu : {false, true}) {
    EXPECT_FALSE(gains(on_gpu, 4000, 16000, {})) << "a context beyond the floor is not worth another model";
    EXPECT_TRUE(gains(on_gpu, 1900, 16000, {})) << "the context or the layers would suffer";
    EXPECT_FALSE(gains(on_gpu, 1900, 16000, {.context = 1024}));
    EXPECT_TRUE(gains(on_gpu, 800, 16000, {.context = 1024})) << "weights would stay on the CPU, or in the file";
    EXPECT_FALSE(gains(on_gpu, 800, 2000, {.context = 1 << 24})) << "it would not fit anyway";
  }
}

}  // namespace
}  // namespace hearth
