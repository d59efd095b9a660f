// Stands in for the CUDA runtime: memory is the host's, and a launch runs at once.
#include <sys/mman.h>

#include <algorithm>
#include <mutex>

#include "base/error.h"
#include "device/cuda/emulator/twin.h"
#include "device/cuda/gpu.h"

namespace hearth {
namespace cuda {
namespace {

// Ends at a page that may not be touched.
Memory guarded(size_t bytes) {
  constexpr size_t kPage = size_t{64} << 10;
  const size_t usable = round_up(bytes, kPage);
  auto* start = static_cast<uint8_t*>(mmap(nullptr, usable + kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start, usable, PROT_READ | PROT_WRITE);
  return {start + usable - round_up<size_t>(bytes, 16), [=](uint8_t* /*data*/) { munmap(start, usable + kPage); }};
}

class EmulatedGpu final : public Gpu {
 public:
  explicit EmulatedGpu(int compute_capability) : compute_capability_(compute_capability) {}

  Memory allocate(size_t bytes) override { return guarded(bytes); }
  Memory allocate_host(size_t bytes) override { return guarded(bytes); }
  void copy(void* to, const void* from, size_t bytes) override { std::memcpy(to, from, bytes); }

  void launch(const Launch& launch) override {
    static std::mutex fibers;  // every card uses the same
    const std::lock_guard turn(fibers);
    static const KernelTable kKernels = all_kernels();
    const Kernel& kernel = kKernels.at({launch.kernel, launch.variant});
    const Memory shared = guarded(launch.shared_bytes);
    const int blocks = launch.grid[0] * launch.grid[1] * launch.grid[2];
    if (blocks == 0) fail("the kernel '{}' has an empty grid", launch.kernel);
    const bool backwards = (launches_ = launches_ * 1103515245 + 12345) >> 16 & 1;
    for (int i = 0; i < blocks; ++i) {
      const int index = backwards ? blocks - 1 - i : i;
      emulator::block = {
          {index % launch.grid[0], index / launch.grid[0] % launch.grid[1], index / launch.grid[0] / launch.grid[1]},
          launch.grid,
          shared.get(),
          compute_capability_};
      std::memset(shared.get(), 0xFF, launch.shared_bytes);  // not a number, as floats and as halves
      emulator::run_block(kernel.threads, backwards != (i % 2 == 1),
                          [&] { (*static_cast<const EmulatedKernel*>(kernel.function))(launch.arguments.data()); });
    }
  }

  int record(std::span<const Launch> launches) override {
    graphs_.emplace_back(launches.begin(), launches.end());
    return static_cast<int>(graphs_.size()) - 1;
  }
  void replay(int graph) override {
    for (const Launch& each : graphs_[graph]) launch(each);
  }

  uint64_t mark() override { return 1; }
  void wait(uint64_t /*mark*/) override {}
  void follow(const Gpu& /*other*/, uint64_t /*mark*/) override {}
  bool reach(int /*card*/) override { return true; }

 private:
  int compute_capability_;
  std::vector<std::vector<Launch>> graphs_;
  uint32_t launches_ = 0;
};

}  // namespace

std::unique_ptr<Gpu> open_gpu(const GpuInfo& info, bool /*overlap*/) {
  return std::make_unique<EmulatedGpu>(info.compute_capability);
}

}  // namespace cuda

// Few multiprocessors, so that small matrices still give each block several tiles.
GpuSurvey find_gpus() {
  return {{{0, "an emulated card", 90, 3, size_t{227} << 10, size_t{1} << 30, size_t{1} << 30}}};
}

}  // namespace hearth
