#include <cuda_runtime_api.h>
#include <fmt/format.h>

#include <utility>

#include "base/error.h"
#include "device/cuda/gpu.h"
#include "device/cuda/kernels/kernels.h"

namespace hearth {
namespace cuda {
namespace {

constexpr int kOldestCapability = 75;
constexpr int kFirstWithOverlap = 90;

void check(cudaError_t status, std::string_view doing) {
  if (status != cudaSuccess) fail("CUDA failed to {}: {}", doing, cudaGetErrorString(status));
}

class RealGpu final : public Gpu {
 public:
  RealGpu(const GpuInfo& info, bool overlap) : index_(info.index) {
    select();
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
    for (cudaEvent_t& event : events_)
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
    for (const auto& [name, kernel] : kernels_) {
      cudaFuncAttributes attributes{};
      check(cudaFuncGetAttributes(&attributes, kernel.function), "load a kernel");
      overlap_ = overlap && attributes.ptxVersion >= kFirstWithOverlap;
      check(cudaFuncSetAttribute(kernel.function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 static_cast<int>(info.shared_memory)),
            "reserve shared memory");
      // Kernels share a multiprocessor only if they agree on how it divides its cache.
      check(cudaFuncSetAttribute(kernel.function, cudaFuncAttributePreferredSharedMemoryCarveout, kSharedPercent),
            "divide the cache");
    }
  }

  RealGpu(const RealGpu&) = delete;
  RealGpu& operator=(const RealGpu&) = delete;

  ~RealGpu() override {
    for (cudaGraphExec_t graph : graphs_) cudaGraphExecDestroy(graph);
    for (cudaEvent_t event : events_) cudaEventDestroy(event);
    cudaStreamDestroy(stream_);
  }

  Memory allocate(size_t bytes) override {
    select();
    void* data = nullptr;
    check(cudaMalloc(&data, bytes), fmt::format("allocate {} MiB on CUDA{}", bytes >> 20, index_));
    Memory memory(static_cast<uint8_t*>(data), cudaFree);
    check(cudaMemsetAsync(data, 0, bytes, stream_), "clear memory");
    return memory;
  }

  Memory allocate_host(size_t bytes) override {
    select();
    void* data = nullptr;
    check(cudaHostAlloc(&data, bytes, cudaHostAllocMapped | cudaHostAllocPortable),
          fmt::format("pin {} MiB of host memory", bytes >> 20));
    return {static_cast<uint8_t*>(data), cudaFreeHost};
  }

  void copy(void* to, const void* from, size_t bytes) override {
    select();
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_), "copy");
  }

  void launch(const Launch& launch) override {
    select();
    const Kernel& kernel = kernels_.at({launch.kernel, launch.variant});
    cudaLaunchAttribute early{};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(launch.grid[0], launch.grid[1], launch.grid[2]);
    config.blockDim = dim3(kernel.threads);
    config.dynamicSmemBytes = launch.shared_bytes;
    config.stream = stream_;
    config.attrs = &early;
    // An early start is defined only against the kernel before, not against another card's work.
    const bool follows_card = std::exchange(follows_card_, false);
    config.numAttrs = overlap_ && !follows_card && launch.may_start_early ? 1 : 0;
    void* arguments = const_cast<uint8_t*>(launch.arguments.data());
    const cudaError_t status = cudaLaunchKernelExC(&config, kernel.function, &arguments);
    if (status != cudaSuccess) check(status, fmt::format("launch the kernel '{}'", launch.kernel));
  }

  int record(std::span<const Launch> launches) override {
    select();
    check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "record a graph");
    for (const Launch& each : launches) launch(each);
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(stream_, &graph), "record a graph");
    const cudaError_t status = cudaGraphInstantiate(&graphs_.emplace_back(), graph);
    cudaGraphDestroy(graph);
    check(status, "build a graph");
    return static_cast<int>(graphs_.size()) - 1;
  }

  void replay(int graph) override {
    select();
    check(cudaGraphLaunch(graphs_[graph], stream_), "launch a graph");
  }

  uint64_t mark() override {
    select();
    check(cudaEventRecord(events_[++marks_ % events_.size()], stream_), "queue an event");
    return marks_;
  }

  // An event that has been used again stands for a later point, which is as good.
  void wait(uint64_t mark) override {
    select();  // or a new thread would start the first card
    if (mark != 0) check(cudaEventSynchronize(events_[mark % events_.size()]), "run its kernels");
  }

  void follow(const Gpu& other, uint64_t mark) override {
    select();
    cudaEvent_t event = static_cast<const RealGpu&>(other).events_[mark % events_.size()];
    check(cudaStreamWaitEvent(stream_, event), "wait for another card");
    follows_card_ = true;
  }

  bool reach(int card) override {
    if (card == index_) return true;
    int possible = 0;
    check(cudaDeviceCanAccessPeer(&possible, index_, card), "look for a path to another card");
    if (possible == 0) return false;
    select();
    const cudaError_t status = cudaDeviceEnablePeerAccess(card, 0);
    cudaGetLastError();  // forgets it
    return status == cudaSuccess || status == cudaErrorPeerAccessAlreadyEnabled;
  }

 private:
  static constexpr int kSharedPercent = 70;

  void select() const { check(cudaSetDevice(index_), "select the card"); }

  int index_;
  bool overlap_ = false;
  bool follows_card_ = false;
  KernelTable kernels_ = all_kernels();
  cudaStream_t stream_ = nullptr;
  std::array<cudaEvent_t, 1024> events_{};  // a tensor split takes two for each layer
  uint64_t marks_ = 0;
  std::vector<cudaGraphExec_t> graphs_;
};

GpuInfo describe(int index) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, index), "describe the card");
  GpuInfo info{index, properties.name, 10 * properties.major + properties.minor, properties.multiProcessorCount,
               properties.sharedMemPerBlockOptin};
  if (info.compute_capability < kOldestCapability) {
    fail("{} has compute capability {}.{}, and Hearth needs 7.5 or later", info.name, properties.major,
         properties.minor);
  }
  int kilohertz = 0;
  check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, index), "describe the card");
  info.bytes_per_second = 2e3 * kilohertz * properties.memoryBusWidth / 8;  // two transfers a cycle
  check(cudaSetDevice(index), "start");
  // Loading the kernels takes memory too, so it comes before the count.
  for (const auto& [name, kernel] : all_kernels()) {
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel.function),
          fmt::format("load kernels for {} (compute capability {}.{})", info.name, properties.major, properties.minor));
  }
  check(cudaMemGetInfo(&info.free_bytes, &info.total_bytes), "count free memory");
  return info;
}

}  // namespace

std::unique_ptr<Gpu> open_gpu(const GpuInfo& info, bool overlap) { return std::make_unique<RealGpu>(info, overlap); }

}  // namespace cuda

GpuSurvey find_gpus() {
  GpuSurvey survey;
  int driver = 0, count = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) return survey;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    survey.problems.push_back(fmt::format("the NVIDIA driver supports CUDA {}.{}, and this build needs CUDA {}",
                                          driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000));
  } else if (status != cudaSuccess && status != cudaErrorNoDevice) {
    survey.problems.push_back(fmt::format("CUDA does not start: {}", cudaGetErrorString(status)));
  }
  for (int index = 0; status == cudaSuccess && index < count; ++index) {
    try {
      survey.usable.push_back(cuda::describe(index));
    } catch (const Error& error) {
      survey.problems.push_back(fmt::format("CUDA{}: {}", index, error.what()));
    }
  }
  return survey;
}

}  // namespace hearth
