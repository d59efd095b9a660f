// Which drafter a load takes, and what the plan gives up for it.
#include <gmock/gmock.h>

#include "base/error.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/cuda_device.h"
#include "model/drafting.h"
#include "model/load.h"

namespace hearth {
namespace {

using Use = DrafterSettings::Use;

RunnerShape loaded(const std::string& model, Use use, const std::string& drafter = "") {
  LoadSettings settings{.context = 64, .guesses = 63, .threads = 1, .gpu_layers = 0, .drafter = {use, drafter}};
  settings.report = [](const std::string&) {};
  return load_runner(random_model(model), settings)->shape();
}

TEST(LoadingDrafters, TakesTheOneThatThereIs) {
  EXPECT_TRUE(loaded("tiny-qwen35-MTP", Use::if_free).has_drafter);
  EXPECT_TRUE(loaded("tiny-gemma4", Use::if_free, "random:tiny-gemma4-assistant").has_drafter);
  EXPECT_TRUE(loaded("tiny-llama", Use::always, "random:tiny-qwen35-MTP").has_drafter);
  EXPECT_FALSE(loaded("tiny-qwen35-MTP", Use::none).has_drafter);
  const RunnerShape without = loaded("tiny-qwen35", Use::if_free);
  EXPECT_FALSE(without.has_drafter);
  EXPECT_EQ(without.capacity.guesses, 63);
}

TEST(LoadingDrafters, RefusesANamedMismatchAndSkipsAChosenOne) {
  const std::string assistant = "random:tiny-gemma4-assistant";
  EXPECT_THAT(
      [&] { loaded("tiny-llama", Use::always, assistant); },
      testing::ThrowsMessage<Error>("cannot draft with " + assistant + ": it is made for gemma4 models, not llama"));
  testing::internal::CaptureStderr();
  EXPECT_FALSE(loaded("tiny-llama", Use::if_free, assistant).has_drafter);
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("made for gemma4 models"));
}

class PlanningDrafters : public testing::Test {
 protected:
  PerSide<Budget> budgets(size_t gpu_mib) const {
    return {{{cpu_.get(), size_t{64} << 30}, {gpu_.get(), gpu_mib << 20}}};
  }

  const Pairing pairing_{"Qwen3.5-4B-MTP:block_count=8:vocab_size=100000"};
  const Model plain_ = pairing_.plain(), drafted_ = pairing_.drafted(32768);
  const std::unique_ptr<Device> cpu_ = make_cpu_device(1), gpu_ = make_cuda_device({0, "a card", 90, 132, 227 * 1024});
};

TEST_F(PlanningDrafters, AChosenOneCostsNoLayerAndNoContext) {
  const LoadSettings settings{.guesses = 63};
  for (const auto& [gpu_mib, has_room] : {std::pair{900, false}, {2500, false}, {8000, true}}) {
    const Plan alone = make_plan(plain_, {}, budgets(gpu_mib));
    const std::optional<Plan> drafting = plan_free_drafter(alone, drafted_, settings, budgets(gpu_mib));
    ASSERT_EQ(drafting.has_value(), has_room) << gpu_mib;
    const Plan plan = drafting.value_or(make_plan(plain_, settings, budgets(gpu_mib)));
    EXPECT_EQ(plan.placement, alone.placement);
    EXPECT_EQ(plan.capacity.context, alone.capacity.context);
    EXPECT_EQ(plan.capacity.guesses, 15);
    EXPECT_GT(plan.footprints[kGpu].total(), alone.footprints[kGpu].total());
    EXPECT_EQ(plan.footprints[kGpu].weights > alone.footprints[kGpu].weights, has_room);
  }
}

TEST_F(PlanningDrafters, AChosenOneTakesTheRoomOfAWideStepAndOfFurtherRequests) {
  const LoadSettings settings{.most_sequences = 8, .guesses = 63};
  const Pairing large{"Qwen3.6-27B-MTP"};
  const Plan alone = make_plan(large.plain(), settings, budgets(23639));
  ASSERT_LT(alone.capacity.context, 262144);
  const Plan plan = plan_free_drafter(alone, large.drafted(65536), settings, budgets(23639)).value_or(Plan{});
  EXPECT_EQ(plan.capacity.context, alone.capacity.context);
  EXPECT_EQ(plan.placement.gpu_layers, alone.placement.gpu_layers);
  EXPECT_GE(plan.capacity.step_tokens, 512);
  EXPECT_GE(plan.capacity.running, 2);
  EXPECT_LE(plan.footprints[kGpu].total(), size_t{23639 - 128} << 20);
}

TEST_F(PlanningDrafters, ANamedOneIsPaidForWithContext) {
  const LoadSettings settings{.guesses = 63, .least_guesses = 3};
  const Plan alone = make_plan(plain_, {}, budgets(2500));
  const ModelFile file = random_model(pairing_.model);
  const Model paired = with_drafter(plain_, file, random_model("Qwen3.5-0.8B:block_count=4:vocab_size=100000"), {});
  for (const Model* model : {&drafted_, &paired}) {
    const Plan plan = make_plan(*model, settings, budgets(2500));
    EXPECT_LT(plan.capacity.context, alone.capacity.context);
    EXPECT_GE(plan.capacity.guesses, 3);
    EXPECT_GT(plan.footprints[kGpu].weights, alone.footprints[kGpu].weights);
    EXPECT_LE(plan.footprints[kGpu].total(), size_t{2500} << 20);
  }
}

}  // namespace
}  // namespace hearth
