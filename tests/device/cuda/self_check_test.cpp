#include <gmock/gmock.h>

#include <atomic>

#include "base/error.h"
#include "device/cuda/harness.h"
#include "model/random/random_tensor.h"

namespace hearth::cuda {
namespace {

using SelfCheck = OnGpu;

TEST_F(SelfCheck, NamesTheKernelWhoseResultIsWrong) {
  const Tensor right = random_tensor("right", WeightType::Q5_K, 256, 48);
  const auto load_with = [&](const Tensor& weight) {
    ProgramBuilder builder;
    const Value in = builder.noise(256), out = builder.value(48);
    builder.add(Linear{in, {}, {{.main = {weight}, .out = out}}});
    make_cuda_device(gpu)->load(builder.finish(out), kTestCapacity);
  };
  EXPECT_NO_THROW(load_with(right));

  // Whichever device reads a row second gets other weights.
  const Tensor wrong = random_tensor("wrong", WeightType::Q5_K, 256, 48);
  std::atomic<int64_t> rows_read = 0;
  Tensor fickle = right;
  fickle.read_rows = [&](int64_t first, int64_t count, uint8_t* out) {
    (rows_read.fetch_add(count) < right.rows ? right : wrong).read_rows(first, count, out);
  };
  EXPECT_THAT([&] { load_with(fickle); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("'Q5_K matrix product, for a prompt' gives wrong")));
}

}  // namespace
}  // namespace hearth::cuda
