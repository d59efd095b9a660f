// Both splits across two devices on one card, and across all cards where there are several.
#include <gmock/gmock.h>

#include <cstdlib>

#include "device/cuda/harness.h"
#include "device/reference/reference_device.h"
#include "model/harness.h"
#include "model/random/random_model.h"
#include "model/split/tensor_group.h"

namespace hearth::cuda {
namespace {

constexpr int kContext = 128;

class Split : public OnGpu, public testing::WithParamInterface<std::string> {
 protected:
  void TearDown() override { unsetenv("HEARTH_PEER_ACCESS"); }

  // A prompt, and two tokens that follow from its pick, which the bias decides.
  std::vector<float> logits(const std::vector<GpuInfo>& cards, bool by_tensor) const {
    PerSide<std::shared_ptr<Device>> devices{make_reference_device()};
    std::ranges::transform(cards, devices.begin() + kGpu, make_cuda_device);
    const Placement placement{.gpu_layers = cards.empty() ? 0 : model_.facts.layers + 1,
                              .gpu_embeddings = true,
                              .shares = std::vector<double>(std::max<size_t>(cards.size(), 1), 1),
                              .by_tensor = by_tensor};
    const auto runner = make_staged_runner(model_, placement, roomy_capacity(kContext), devices);
    std::vector<float> all;
    for (const int position : {0, 5, 6}) {
      Span span = span_of(*runner, 0, position, position == 0 ? some_tokens(5, 600) : std::vector{kLastPick});
      span.role = position == 0 ? Role::prompt : Role::generated;
      span.outputs = 1;
      span.sampling = {.biases = {{10 + position, 1000}}};
      std::ranges::copy(run_span(*runner, span).logits, std::back_inserter(all));
    }
    return all;
  }

  const Model model_ = build_model(tiny_model(GetParam(), WeightType::Q8_0));
};

TEST_P(Split, MatchesTheReferenceWhereverTheSumsPass) {
  const std::vector<float> expected = logits({}, false);
  const std::vector<GpuInfo> all = find_gpus().usable;
  const std::vector<GpuInfo> cards = all.size() > 1 ? all : std::vector{gpu, gpu};
  EXPECT_LT(worst_error(logits(cards, false), expected, 3), 0.01);
  const std::vector<float> by_tensor = logits(cards, true);
  EXPECT_LT(worst_error(by_tensor, expected, 3), 0.01);
  setenv("HEARTH_PEER_ACCESS", "0", 1);
  EXPECT_TRUE(logits(cards, true) == by_tensor);
}

INSTANTIATE_TEST_SUITE_P(Cuda, Split, testing::Values("tiny-qwen35moe", "tiny-gemma4"),
                         [](const auto& each) { return each.param.substr(5); });

using Link = OnGpu;

TEST_F(Link, PassesItsCheckAmongThreeDevices) {
  const std::unique_ptr<Device> device = make_cuda_device(gpu);
  EXPECT_GT(time_gather(std::vector(3, device.get())), 0);
}

}  // namespace
}  // namespace hearth::cuda
