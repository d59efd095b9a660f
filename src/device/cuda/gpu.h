#pragma once

#include <array>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "device/cuda/cuda_device.h"

namespace hearth::cuda {

struct Launch {
  std::string_view kernel;
  int variant = 0;  // with the name, the key in a KernelTable
  std::array<int, 3> grid{1, 1, 1};
  int shared_bytes = 0;
  std::vector<uint8_t> arguments;
  size_t weight_bytes = 0;      // read by one token, for profiles
  bool mixes = false;           // ends a mixer that still reads its cache or state when the next kernel starts
  bool may_start_early = true;  // it waits for the kernel before it by itself
};

template <class Args>
Launch make_launch(std::string_view kernel, int variant, std::array<int, 3> grid, int shared_bytes, const Args& args) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(&args);
  return {kernel, variant, grid, shared_bytes, {bytes, bytes + sizeof args}};
}

using Memory = std::shared_ptr<uint8_t>;

// The little that is needed of the CUDA runtime: one card and one queue of work. The tests emulate it.
class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual Memory allocate(size_t bytes) = 0;       // zeroed
  virtual Memory allocate_host(size_t bytes) = 0;  // pinned; kernels use the same address

  // These only queue work.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void launch(const Launch& launch) = 0;
  virtual int record(std::span<const Launch> launches) = 0;  // a graph, for replay()
  virtual void replay(int graph) = 0;

  // A point in the queue, never 0. Any thread may wait for it.
  virtual uint64_t mark() = 0;
  virtual void wait(uint64_t mark) = 0;

  // Holds up this queue until another has passed its mark.
  virtual void follow(const Gpu& other, uint64_t mark) = 0;
  // Lets kernels read the memory of the card with that index, if they can.
  virtual bool reach(int card) = 0;

  void finish() { wait(mark()); }
};

// With `overlap`, kernels start before their predecessors end, where the card and the build allow it.
std::unique_ptr<Gpu> open_gpu(const GpuInfo& info, bool overlap);

}  // namespace hearth::cuda
