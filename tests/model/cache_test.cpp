#include <gmock/gmock.h>

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>

#include "base/error.h"
#include "device/cache_code.h"
#include "device/cpu/cpu_device.h"
#include "device/cuda/cuda_device.h"
#include "model/cache_setup.h"
#include "model/harness.h"
#include "model/load.h"
#include "model/plan.h"
#include "model/random/random_model.h"

namespace hearth {
namespace {

using enum CacheType;
using testing::HasSubstr;

constexpr size_t kGiB = size_t{1} << 30;
constexpr int kTokens = 70;

std::vector<Attention*> attentions_of(Model& model) {
  std::vector<Attention*> all;
  for (Op& op : model.program.stages[0].ops) {
    if (auto* attention = std::get_if<Attention>(&op)) all.push_back(attention);
  }
  return all;
}

void set_cache(Model& model, const ModelFile& file, CacheSettings settings) {
  choose_cache_types(model, settings);
  calibrate_keys(model, file, 1);
}

std::vector<float> logits_of(const Model& model, int piece = kTokens) {
  return all_logits(*run_on(make_cpu_device(1), model, 128), some_tokens(kTokens, 256), piece);
}

// The median over tokens, because any rounding sends a few of them to other experts.
double distance(const std::vector<float>& found, const std::vector<float>& expected) {
  const size_t vocabulary = found.size() / kTokens;
  std::vector<double> errors(kTokens), sizes(kTokens);
  for (size_t i = 0; i < found.size(); ++i) {
    errors[i / vocabulary] += std::pow(found[i] - expected[i], 2);
    sizes[i / vocabulary] += std::pow(expected[i], 2);
  }
  std::ranges::transform(errors, sizes, errors.begin(), std::divides());
  std::ranges::sort(errors);
  return std::sqrt(errors[kTokens / 2]);
}

TEST(CacheTypes, Gemma31BFitsOneCardAtFullLength) {
  const auto cpu = make_cpu_device({.threads = 1, .memory = 64 * kGiB});
  for (const auto& [weights, type, context, gib] :
       {std::tuple{"Q4_K_M", q8_0, 262144, 26}, {"Q4_K_M", turbo3, 262144, 22}, {"Q4_1", q8_0, 90000, 24}}) {
    const size_t bytes = gib * kGiB;
    const auto gpu = make_cuda_device({0, "a described card", 120, 170, 99 << 10, bytes, bytes});
    const LoadSettings settings{.context = context, .cache = {type, type}, .gpu_layers = kAllLayers};
    const Model model = build_model(open_model(std::string("random:gemma-4-31B:") + weights), settings);
    const Plan plan = make_plan(model, settings, {{{cpu.get(), 64 * kGiB}, {gpu.get(), bytes}}});
    EXPECT_LE(plan.footprints[kGpu].total(), bytes);
    EXPECT_EQ(plan.footprints[kHost].total(), 0);
    EXPECT_GE(plan.capacity.step_tokens, 512);
  }
}

TEST(CacheTypes, WindowsKeepEightBitsAndGlobalRowsShareChannels) {
  const Model model = build_model(tiny_model("tiny-gemma4-moe", WeightType::F16), {.cache = {turbo3, f16}});
  const KvCache &sliding = model.program.caches[0], &global = model.program.caches[1];
  EXPECT_EQ(sliding.key_type, q8_0);
  EXPECT_EQ(sliding.value_type, f16);
  EXPECT_TRUE(sliding.key_weight.empty());
  EXPECT_EQ(global.key_type, turbo3);
  EXPECT_EQ(global.turning_pairs, 64);
}

TEST(CacheTypes, AreNamedAsInLlamaCpp) {
  for (const auto& [name, bits] : {std::pair{"f32", 32.0},
                                   {"f16", 16},
                                   {"bf16", 16},
                                   {"q8_0", 8.5},
                                   {"q5_1", 6},
                                   {"q5_0", 5.5},
                                   {"q4_1", 5},
                                   {"iq4_nl", 4.5},
                                   {"q4_0", 4.5},
                                   {"turbo4", 4.25},
                                   {"turbo3", 3.125},
                                   {"turbo2", 2.125}}) {
    EXPECT_THAT(bits_of(cache_type_named(name)), testing::AllOf(testing::Le(bits), testing::Ge(bits - 0.5))) << name;
  }
  EXPECT_THAT([] { cache_type_named("q3_k"); }, testing::ThrowsMessage<Error>(HasSubstr("'q3_k' is no cache type")));
}

TEST(CacheTypes, EachKindOfAttentionStaysCloseAndRepeatsItself) {
  for (const std::string name : {"tiny-llama", "tiny-qwen35", "tiny-gemma4", "tiny-gemma4-moe", "tiny-gpt-oss"}) {
    const ModelFile file = tiny_model(name, WeightType::F16);
    Model model = build_model(file);
    const std::vector<float> exact = logits_of(model);
    for (const auto& [type, most] : {std::pair{q8_0, 0.03}, {turbo4, 0.3}}) {
      SCOPED_TRACE(name + " " + std::string(name_of(type)));
      set_cache(model, file, {type, type});
      const std::vector<float> whole = logits_of(model);
      EXPECT_LT(distance(whole, exact), most);
      EXPECT_EQ(logits_of(model, 3), whole);
    }
  }
}

// Each change leaves the scores as they are, or nearly so, and makes some channels of the keys a hundred times as
// large.
TEST(CacheTypes, LargeNormWeightsAndBiasesCostNoAccuracy) {
  const auto weigh = [](Model& model) {
    for (Attention* op : attentions_of(model)) {
      for (const int channel : {3, 3 + 64}) {
        op->k_norm.weight[channel] *= 100;
        op->q_norm.weight[channel] /= 100;
      }
    }
  };
  const auto shift = [](Model& model) {
    for (Op& op : model.program.stages[0].ops) {
      auto* linear = std::get_if<Linear>(&op);
      if (linear != nullptr && linear->products.size() == 3) linear->products[1].main.bias[31] += 100;
    }
  };
  for (const auto& [name, plant] :
       {std::pair<const char*, void (*)(Model&)>{"tiny-qwen3", weigh}, {"tiny-qwen2", shift}}) {
    for (const CacheType type : {q8_0, turbo3}) {
      SCOPED_TRACE(std::string(name) + " " + std::string(name_of(type)));
      const ModelFile file = tiny_model(name, WeightType::F32);
      const auto error_of = [&](Model model, bool balanced) {
        const std::vector<float> exact = logits_of(model);
        set_cache(model, file, {type, f16});
        for (KvCache& cache : model.program.caches) {
          if (!balanced) cache.centre = cache.first_centre = cache.gain = {};
        }
        return distance(logits_of(model), exact);
      };
      Model model = build_model(file);
      const double usual = error_of(model, true);
      plant(model);
      EXPECT_LT(error_of(model, true), 1.5 * usual);
      EXPECT_GT(error_of(model, false), 3 * usual);
    }
  }
}

TEST(CachePages, TakeRamOnlyOnceTheyAreUsed) {
  const auto resident = [] {
    size_t size = 0, pages = 0;
    std::ifstream("/proc/self/statm") >> size >> pages;
    return pages * sysconf(_SC_PAGESIZE);
  };
  const Model model = build_model(tiny_model("tiny-llama", WeightType::Q8_0));
  const size_t before = resident();
  const Capacity capacity{.context = 1 << 20, .pages = 1 << 14};
  EXPECT_GE(make_cpu_device(1)->measure(model.program, capacity).cache, kGiB);
  const auto runner = make_staged_runner(model, {}, capacity, {make_cpu_device(1), nullptr});
  run_span(*runner, {.tokens = some_tokens(100, 256), .pages = {0, 1}});
  EXPECT_LT(resident(), before + kGiB / 16);
}

TEST(RopeSettings, ReplaceTheFilesValuesOnGlobalLayers) {
  const ModelFile file = tiny_model("tiny-gemma4-moe", WeightType::F16);
  Model plain = build_model(file), stretched = build_model(file, {.rope = {.factor = 4}});
  EXPECT_EQ(attentions_of(stretched)[0]->rope.frequencies, attentions_of(plain)[0]->rope.frequencies);
  EXPECT_FLOAT_EQ(attentions_of(stretched)[1]->rope.frequencies[5], attentions_of(plain)[1]->rope.frequencies[5] / 4);

  // YaRN's magnitude reaches the channels that are stored once through their weight.
  Model yarn = build_model(file, {.rope = {.scaling = "yarn", .factor = 4}});
  EXPECT_FLOAT_EQ(attentions_of(yarn)[1]->rope.magnitude, 1 + 0.1F * std::log(4.0F));
  const std::vector<float> shared = logits_of(yarn);
  yarn.program.caches[1].key_weight.clear();
  EXPECT_LT(distance(shared, logits_of(yarn)), 0.005);
}

}  // namespace
}  // namespace hearth
