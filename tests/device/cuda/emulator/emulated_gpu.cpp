// Stands in for the CUDA runtime. Memory is the host's, and queued work runs as late as it may: when it is waited for.
// So a host that reads a result too early, or reuses a buffer, gets a wrong answer.
#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <optional>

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

// One of a kernel's blocks may run up to its wait before the kernel in front has done anything.
class KernelRun {
 public:
  KernelRun(Launch launch, int compute_capability, uint32_t chance)
      : launch_(std::move(launch)),
        compute_capability_(compute_capability),
        backwards_((chance & 1) != 0),
        first_((chance & 2) != 0 ? 0 : static_cast<int>(chance >> 2) % blocks()) {}

  // Returns whether the next kernel may start as well.
  bool start_early() {
    if (!launch_.may_start_early) return false;
    if (!block_) releases_ = start(first_).run_early();
    return releases_;
  }

  void finish() {
    for (int i = 0; i < blocks(); ++i) {
      (block_ ? *block_ : start((first_ + (backwards_ ? blocks() - i : i)) % blocks())).finish();
      block_.reset();
    }
  }

 private:
  int blocks() const { return launch_.grid[0] * launch_.grid[1] * launch_.grid[2]; }

  emulator::BlockRun& start(int index) {
    static const KernelTable kKernels = all_kernels();
    const Kernel& kernel = kKernels.at({launch_.kernel, launch_.variant});
    if (!shared_) shared_ = guarded(launch_.shared_bytes);
    std::memset(shared_.get(), 0xFF, launch_.shared_bytes);  // not a number, as floats and as halves
    const std::array<int, 3>& grid = launch_.grid;
    const emulator::Block place{{index % grid[0], index / grid[0] % grid[1], index / grid[0] / grid[1]},
                                grid,
                                shared_.get(),
                                compute_capability_};
    return block_.emplace(place, kernel.threads, backwards_ != (index % 2 == 1), [this, &kernel] {
      (*static_cast<const EmulatedKernel*>(kernel.function))(launch_.arguments.data());
    });
  }

  Launch launch_;
  int compute_capability_;
  bool backwards_;
  int first_;
  bool releases_ = false;
  Memory shared_;
  std::optional<emulator::BlockRun> block_;
};

class Queue {
 public:
  struct Work {
    std::unique_ptr<KernelRun> kernel;
    std::function<void()> other;
  };

  // Returns its mark.
  uint64_t add(Work work) {
    const std::scoped_lock turn(fibers);
    waiting_.push_back(std::move(work));
    return done_ + waiting_.size();
  }

  void run_to(uint64_t mark) {
    const std::scoped_lock turn(fibers);
    while (done_ < mark && !waiting_.empty()) {
      const Work work = std::move(waiting_.front());
      waiting_.pop_front();
      ++done_;
      if (work.other) work.other();
      if (!work.kernel) continue;
      for (const Work& next : waiting_) {
        if (!next.kernel || !next.kernel->start_early()) break;
      }
      work.kernel->finish();
    }
  }

 private:
  static inline std::recursive_mutex fibers;  // every card uses the same
  std::deque<Work> waiting_;
  uint64_t done_ = 0;
};

class EmulatedGpu final : public Gpu {
 public:
  EmulatedGpu(int compute_capability, bool overlap)
      : compute_capability_(compute_capability), overlap_(overlap && compute_capability >= 90) {}

  // Freeing waits for the card, as CUDA's does.
  Memory allocate(size_t bytes) override {
    const Memory memory = guarded(bytes);
    return {memory.get(), [memory, queue = queue_](uint8_t* /*data*/) { queue->run_to(UINT64_MAX); }};
  }

  Memory allocate_host(size_t bytes) override {
    Memory memory = allocate(bytes);
    std::memset(memory.get(), 0xFF, bytes);
    return memory;
  }

  void copy(void* to, const void* from, size_t bytes) override {
    queue_->add({.other = [=] { std::memcpy(to, from, bytes); }});
  }

  void launch(const Launch& launch) override {
    if (std::ranges::min(launch.grid) == 0) fail("the kernel '{}' has an empty grid", launch.kernel);
    Launch queued = launch;
    queued.may_start_early &= overlap_;
    launches_ = launches_ * 1103515245 + 12345;
    queue_->add({std::make_unique<KernelRun>(std::move(queued), compute_capability_, launches_ >> 16)});
  }

  int record(std::span<const Launch> launches) override {
    graphs_.emplace_back(launches.begin(), launches.end());
    return static_cast<int>(graphs_.size()) - 1;
  }
  void replay(int graph) override {
    for (const Launch& each : graphs_[graph]) launch(each);
  }

  uint64_t mark() override { return queue_->add({}); }
  void wait(uint64_t mark) override { queue_->run_to(mark); }
  void follow(const Gpu& other, uint64_t mark) override {
    queue_->add({.other = [mark, queue = static_cast<const EmulatedGpu&>(other).queue_] { queue->run_to(mark); }});
  }
  bool reach(int /*card*/) override { return true; }

 private:
  int compute_capability_;
  bool overlap_;
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
  std::vector<std::vector<Launch>> graphs_;
  uint32_t launches_ = 0;
};

}  // namespace

std::unique_ptr<Gpu> open_gpu(const GpuInfo& info, bool overlap) {
  return std::make_unique<EmulatedGpu>(info.compute_capability, overlap);
}

}  // namespace cuda

// Few multiprocessors, so that small matrices still give each block several tiles.
GpuSurvey find_gpus() {
  return {{{0, "an emulated card", 90, 3, size_t{227} << 10, size_t{1} << 30, size_t{1} << 30}}};
}

}  // namespace hearth
