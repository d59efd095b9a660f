#include "device/cuda/cuda_device.h"

#include "device/cuda/executable.h"
#include "device/cuda/self_check.h"

namespace hearth {
namespace {

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(GpuInfo gpu) : gpu_(std::move(gpu)) {}

  std::string name() const override { return "CUDA" + std::to_string(gpu_.index); }
  std::string description() const override { return gpu_.name; }
  bool is_gpu() const override { return true; }

  Footprint measure(const Program& program, const Capacity& capacity) const override {
    return cuda::Workspace(program, capacity, gpu_, {}).footprint();
  }

  std::unique_ptr<Executable> load(Program program, const Capacity& capacity) override {
    cuda::self_check(program, gpu_, capacity.guesses > 0);
    return std::make_unique<cuda::CudaExecutable>(std::move(program), capacity, gpu_);
  }

 private:
  GpuInfo gpu_;
};

}  // namespace

std::unique_ptr<Device> make_cuda_device(const GpuInfo& gpu) { return std::make_unique<CudaDevice>(gpu); }

}  // namespace hearth
