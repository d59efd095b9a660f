// Linked in place of the runtime and the kernels in a build without CUDA.
#include "base/error.h"
#include "device/cuda/gpu.h"

namespace hearth {

GpuSurvey find_gpus() { return {}; }

std::unique_ptr<cuda::Gpu> cuda::open_gpu(const GpuInfo& /*info*/, bool /*overlap*/) {
  fail("this build of Hearth has no CUDA");
}

}  // namespace hearth
