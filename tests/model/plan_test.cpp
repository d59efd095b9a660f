#include "model/plan.h"

#include <gmock/gmock.h>

#include <map>
#include <random>

#include "base/error.h"
#include "device/cpu/cpu_device.h"
#include "device/reference/reference_device.h"
#include "model/devices.h"
#include "model/load.h"
#include "model/search.h"

namespace hearth {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr size_t kMiB = 1 << 20;

// Plans for a described card, with the sizes that the real devices report.
class Planning : public testing::Test {
 protected:
  Plan plan(const std::string& name, size_t gpu_mib, const LoadSettings& settings = {}, size_t host_mib = 65536) {
    const auto cpu = make_cpu_device({.threads = 1, .memory = host_mib * kMiB});
    const auto gpu = make_cuda_device({.name = "a described card",
                                       .compute_capability = 86,
                                       .multiprocessors = 20,
                                       .shared_memory = 99 << 10,
                                       .total_bytes = (gpu_mib + 396) * kMiB,
                                       .free_bytes = gpu_mib * kMiB});
    const PerSide<Budget> budgets{{{cpu.get(), host_mib * kMiB}, {gpu_mib == 0 ? nullptr : gpu.get(), gpu_mib * kMiB}}};
    if (!models_.contains(name)) models_[name] = build_model(open_model("random:" + name));
    const Plan result = make_plan(models_[name], settings, budgets);
    EXPECT_LE(result.footprints[kGpu].total(), gpu_mib * kMiB);
    EXPECT_LE(result.footprints[kHost].total(), host_mib * kMiB);
    lines_ = describe(result, models_[name].facts, budgets);
    return result;
  }

  // The number after `label` in the message with which planning fails.
  int advice(const std::string& label, const std::function<void()>& planning) {
    try {
      planning();
    } catch (const Error& error) {
      const std::string message = error.what();
      return std::stoi(message.substr(message.find(label) + label.size()));
    }
    ADD_FAILURE() << "the plan was accepted";
    return 0;
  }

  std::map<std::string, Model> models_;
  std::vector<std::string> lines_;
};

TEST_F(Planning, ASmallCardGetsNearlyAsManyLayersAsTrialAndErrorFinds) {
  for (const auto& [context, at_least, by_trial] : {std::tuple{4096, 23, 25}, {16384, 17, 18}}) {
    const Plan chosen = plan("granite-4.1-8b", 3700, {.context = context});
    EXPECT_GE(chosen.placement.gpu_layers, at_least);
    EXPECT_LE(chosen.footprints[kGpu].total(), (3700 - 256) * kMiB);
    EXPECT_EQ(plan("granite-4.1-8b", 3700, {.context = context, .gpu_layers = by_trial}).placement.gpu_layers,
              by_trial);
  }
  EXPECT_THAT(lines_,
              testing::ElementsAre(HasSubstr("context 16384"), AllOf(HasSubstr("CUDA0"), HasSubstr("18 of 41 layers")),
                                   HasSubstr("23 of 41 layers"), HasSubstr("prompts of 64 tokens or more stream")));
}

TEST_F(Planning, ARefusalNamesTheLargestLayerCountAndContextThatStart) {
  const auto start = [&](int layers, int context) {
    return [=, this] { plan("granite-4.1-8b", 3700, {.context = context, .gpu_layers = layers}); };
  };
  const int layers = advice("; -ngl ", start(24, 16384));
  EXPECT_NO_THROW(start(layers, 16384)());
  EXPECT_THROW(start(layers + 1, 16384)(), Error);
  const int context = advice("-c ", start(24, 16384));
  EXPECT_NO_THROW(start(24, context)());
  EXPECT_THROW(start(24, context + kPageTokens)(), Error);
  EXPECT_THAT(start(kAllLayers, 4096), ThrowsMessage<Error>(HasSubstr("no context is small enough")));
}

TEST_F(Planning, ALargeCardGetsEverything) {
  const Plan chosen = plan("gemma-4-E4B", 80000);
  EXPECT_EQ(chosen.placement, (Placement{43, 0, true}));
  EXPECT_EQ(chosen.footprints[kHost].total(), 0);
  EXPECT_EQ(chosen.capacity.context, 131072);
  EXPECT_EQ(chosen.capacity.step_tokens, 2048);
  EXPECT_GE(chosen.capacity.window_pages * kPageTokens, 512 + 2048 + 512);
}

TEST_F(Planning, TheContextShrinksToItsFloorBeforeALayerIsDropped) {
  const Plan roomy = plan("granite-4.1-8b", 16000);
  EXPECT_EQ(roomy.placement.gpu_layers, 41);
  EXPECT_THAT(roomy.capacity.context, AllOf(testing::Gt(32768), testing::Lt(131072)));
  const Plan tight = plan("granite-4.1-8b", 8000);
  EXPECT_LT(tight.placement.gpu_layers, 41);
  EXPECT_GE(tight.capacity.context, 32768);
  EXPECT_FALSE(tight.placement.gpu_embeddings);
}

TEST_F(Planning, TheStepShrinksBeforeALayerIsDropped) {
  const size_t needed = plan("granite-4.1-8b", 16000, {.context = 4096, .step_tokens = 128}).footprints[kGpu].total();
  const Plan chosen = plan("granite-4.1-8b", needed / kMiB + 257 - 200, {.context = 4096});  // the embedding is 220 MiB
  EXPECT_EQ(chosen.placement, (Placement{41, 0, false}));
  EXPECT_LT(chosen.capacity.step_tokens, 2048);
}

TEST_F(Planning, WhatTheUserSetIsNotAdjusted) {
  EXPECT_THROW(plan("granite-4.1-8b", 16000, {.fit = false}), Error);
  EXPECT_EQ(plan("granite-4.1-8b", 16000, {.context = 0}).capacity.context, 131072);
  EXPECT_EQ(plan("Qwen3-0.6B", 80000, {.context = 100000}).capacity.context, 100000);
  const Plan pinned = plan("granite-4.1-8b", 8000, {.gpu_layers = kAllLayers});
  EXPECT_EQ(pinned.placement.gpu_layers, 41);
  EXPECT_LT(pinned.capacity.context, 32768);
  EXPECT_THAT([&] { plan("Qwen3-0.6B", 0, {.context = -5}); }, ThrowsMessage<Error>(HasSubstr("the context is -5")));
}

TEST_F(Planning, ExpertsAreTheFirstToLeaveTheCard) {
  const Placement chosen = plan("Qwen3.6-35B-A3B:UD-Q4_K_M", 12000).placement;
  EXPECT_EQ(chosen.gpu_layers, 41);
  EXPECT_THAT(chosen.cpu_moe_layers, AllOf(testing::Gt(15), testing::Lt(30)));
  EXPECT_THAT(lines_[1], HasSubstr("41 of 41 layers without the experts of"));
  EXPECT_EQ(plan("Qwen3.6-35B-A3B:UD-Q4_K_M", 80000, {.cpu_moe_layers = kAllLayers}).placement.cpu_moe_layers, 40);
}

TEST_F(Planning, StreamingNeverCostsALayerOrContext) {
  int streaming = 0;
  for (const char* name : {"granite-4.1-8b", "gpt-oss-20b"}) {
    for (const size_t gpu_mib : {3700, 4444, 5555}) {
      for (const std::optional<int> context : {std::optional<int>(), {4096}}) {
        const Plan with = plan(name, gpu_mib, {.context = context});
        const Plan without = plan(name, gpu_mib, {.context = context, .stream = false});
        EXPECT_THAT(lines_.back(), HasSubstr("do not stream"));
        EXPECT_EQ(with.placement.gpu_layers, without.placement.gpu_layers);
        EXPECT_EQ(with.placement.cpu_moe_layers, without.placement.cpu_moe_layers);
        EXPECT_EQ(with.capacity.context, without.capacity.context);
        EXPECT_LE(with.footprints[kGpu].total(), (gpu_mib - 256) * kMiB);
        streaming += with.streamed.empty() ? 0 : 1;
      }
    }
  }
  EXPECT_GT(streaming, 6);
}

TEST_F(Planning, ExpertsStreamOnlyForLongerPromptsThanDenseLayers) {
  const Plan chosen = plan("Qwen3.6-35B-A3B", 12000, {.context = 4096, .gpu_layers = 30, .cpu_moe_layers = kAllLayers});
  const auto [dense, experts] = std::ranges::minmax(chosen.streamed, {}, &StreamedRun::least_tokens);
  EXPECT_EQ(dense.least_tokens, 64);
  EXPECT_THAT(experts.least_tokens, AllOf(testing::Gt(512), testing::Lt(2048)));
}

TEST_F(Planning, WeightsThatRamCannotCacheAreNotStreamed) {
  const LoadSettings settings{.context = 4096, .gpu_layers = 1};
  EXPECT_FALSE(plan("granite-4.1-8b", 3700, settings, 12000).streamed.empty());
  EXPECT_TRUE(plan("granite-4.1-8b", 3700, settings, 7000).streamed.empty());
}

TEST_F(Planning, OnTheCpuALongerContextNeverPushesWeightsOutOfRam) {
  const size_t weights = plan("granite-4.1-8b", 0).footprints[kHost].weights;
  const Plan chosen = plan("granite-4.1-8b", 0, {}, 7000);
  EXPECT_EQ(chosen.footprints[kHost].weights, weights);
  EXPECT_THAT(chosen.capacity.context, AllOf(testing::Gt(4096), testing::Lt(32768)));
  EXPECT_EQ(chosen.capacity.step_tokens, 512);
  const int most = advice("-c ", [&] { plan("granite-4.1-8b", 0, {.context = 131072}, 7000); });
  EXPECT_EQ(plan("granite-4.1-8b", 0, {.context = most}, 7000).footprints[kHost].weights, weights);
}

TEST_F(Planning, AModelLargerThanRamStartsWithAShortContext) {
  const Capacity capacity = plan("gemma-4-31B", 0, {}, 8000).capacity;
  EXPECT_THAT(capacity.context, AllOf(testing::Ge(4096), testing::Lt(8192)));
  EXPECT_EQ(capacity.step_tokens, 512);
}

TEST(LargestWithin, FindsWhatALinearSearchFindsOnAnyStaircaseAndALineInFourTries) {
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::vector<double> excess(random() % 300);
    double height = -static_cast<double>(random() % 3000);
    for (double& each : excess) each = height += random() % 8 == 0 ? 1 << random() % 12 : 0;
    int tries = 0;
    const int found =
        largest_within(0, static_cast<int>(excess.size()) - 1, [&](int n) { return ++tries, excess.at(n); });
    EXPECT_EQ(found, std::ranges::upper_bound(excess, 0) - excess.begin() - 1);
    EXPECT_LT(tries, 40);
  }
  int tries = 0;
  EXPECT_EQ(largest_within(1, 4096, [&](int n) { return ++tries, 1e6 * (n - 1234.5); }), 1234);
  EXPECT_EQ(tries, 4);
}

TEST(ChoosingGpus, FollowsTheSettings) {
  const GpuSurvey survey{{{.index = 0, .free_bytes = 10}, {.index = 2, .free_bytes = 30}}};
  EXPECT_EQ(choose_gpus(survey, {}).size(), 2U);
  EXPECT_EQ(choose_gpus(survey, {.devices = {{"CUDA0"}}}).at(0).index, 0);
  EXPECT_EQ(choose_gpus(survey, {.devices = std::vector<std::string>(2, "CUDA2")}).at(1).free_bytes, 15U);
  EXPECT_THAT([&] { choose_gpus(survey, {.devices = {{"CUDA1"}}}); }, ThrowsMessage<Error>(HasSubstr("'CUDA1'")));
}

TEST(ChoosingGpus, ACardThatIsTooOldIsAnErrorOnlyIfAllLayersAreWantedThere) {
  const GpuSurvey survey{{}, {"CUDA0 is too old"}};
  EXPECT_TRUE(choose_gpus(survey, {}).empty());
  EXPECT_TRUE(choose_gpus({}, {.gpu_layers = kAllLayers}).empty());
  EXPECT_THAT([&] { choose_gpus(survey, {.gpu_layers = kAllLayers}); }, ThrowsMessage<Error>(HasSubstr("too old")));
}

}  // namespace
}  // namespace hearth
