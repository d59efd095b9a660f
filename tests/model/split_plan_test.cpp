#include <gmock/gmock.h>

#include "base/error.h"
#include "device/cpu/cpu_device.h"
#include "model/load.h"
#include "model/planned_model.h"
#include "model/speed/kept.h"
#include "scratch.h"

namespace hearth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr size_t kMiB = 1 << 20;

Plan plan_for(const std::string& name, const std::vector<size_t>& cards, const LoadSettings& settings,
              const LinkTimer& link = {}) {
  Hardware hardware{.link = link};
  hardware.add(make_cpu_device({.threads = 1, .memory = 65536 * kMiB}), 65536 * kMiB);
  for (const size_t mib : cards)
    hardware.add({0, "a described card", 120, 36, 99 << 10, mib * kMiB, mib * kMiB, 448e9});
  const Plan plan = plan_model(wanted_model(open_model("random:" + name), settings), settings, hardware).plan;
  for (size_t i = 0; i < cards.size(); ++i) EXPECT_LE(plan.footprints[kGpu + i].total(), cards[i] * kMiB);
  return plan;
}

TEST(SplitPlans, OneCardThatHoldsEverythingWorksAlone) {
  const Plan plan = plan_for("Qwen3-0.6B", {8000, 12000}, {});
  EXPECT_THAT(gpus_of(plan.placement), ElementsAre(kGpu + 1));
  EXPECT_THAT(plan.reason, HasSubstr("one device holds"));
  EXPECT_THAT(gpus_of(plan_for("Qwen3-0.6B", {8000, 12000}, {.main_gpu = 0}).placement), ElementsAre(kGpu));
  EXPECT_THAT([] { plan_for("Qwen3-0.6B", {8000, 12000}, {.main_gpu = 2}); }, FailsWith("from 0 to 1"));
  EXPECT_THAT([] { plan_for("Qwen3-0.6B", {8000, 12000}, {.shares = {1, 1, 1}}); }, FailsWith("only 2 devices"));
}

TEST(SplitPlans, TheLinkDecidesTheMode) {
  const auto with_link = [](const std::function<double()>& seconds) {
    return plan_for("granite-4.1-8b", {5000, 5000}, {.context = 8192}, [&](const auto&) { return seconds(); });
  };
  EXPECT_TRUE(with_link([] { return 10e-6; }).placement.by_tensor);
  const Plan slow = with_link([] { return 500e-6; });
  EXPECT_FALSE(slow.placement.by_tensor);
  EXPECT_EQ(slow.placement.gpu_layers, 41);
  EXPECT_THAT(slow.reason, HasSubstr("takes 500 µs"));
  EXPECT_EQ(with_link([]() -> double { fail("it is broken"); }).reason, "layer split, as it is broken");
}

TEST(SplitPlans, TheFirstTimingOfALinkDecidesEveryLaterStart) {
  const Scratch cache;
  setenv("XDG_CACHE_HOME", cache.path().c_str(), 1);
  const auto takes_tensor_split = [](double seconds, const std::string& setting) {
    const LoadSettings settings{.context = 1024};
    Hardware hardware;
    for (int side = 0; side < 3; ++side) hardware.add(make_cpu_member(1), 4096 * kMiB);
    hardware.time_link_with([&](const auto&) { return seconds; }, setting, settings);
    const Model model = build_model(open_model("random:Qwen3-0.6B:block_count=2:vocab_size=1024"));
    return make_plan(model, settings, hardware.budgets, hardware.link).placement.by_tensor;
  };
  EXPECT_TRUE(takes_tensor_split(1e-6, "here"));
  EXPECT_TRUE(takes_tensor_split(1e-3, "here"));
  EXPECT_FALSE(takes_tensor_split(1e-3, "elsewhere"));
  forget_measurements();
  EXPECT_FALSE(takes_tensor_split(1e-3, "here"));
  unsetenv("XDG_CACHE_HOME");
}

TEST(SplitPlans, UnequalCardsFillEvenlyInBothModesAndTheCpuTakesTheRest) {
  for (const SplitMode mode : {SplitMode::layer, SplitMode::tensor}) {
    const Plan roomy = plan_for("granite-4.1-8b", {12000, 6000}, {.split_mode = mode});
    EXPECT_EQ(roomy.placement.gpu_layers, 41);
    EXPECT_GT(gpu_bytes(roomy.footprints), 15000 * kMiB);
    const Plan tight = plan_for("granite-4.1-8b", {3000, 2000}, {.context = 4096, .split_mode = mode});
    EXPECT_THAT(tight.placement.gpu_layers, testing::AllOf(testing::Gt(20), testing::Lt(41)));
  }
  EXPECT_THAT(
      layer_counts(plan_for("Qwen3-0.6B", {8000, 8000}, {.split_mode = SplitMode::layer, .shares = {3, 1}}).placement),
      ElementsAre(22, 7));
}

}  // namespace
}  // namespace hearth
