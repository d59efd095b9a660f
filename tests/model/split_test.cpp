// Every family across two and three CPU devices.
#include <gmock/gmock.h>

#include <cmath>

#include "device/cpu/cpu_device.h"
#include "device/pick.h"
#include "device/reference/reference_device.h"
#include "model/cache_setup.h"
#include "model/drafting.h"
#include "model/load.h"
#include "model/split/relay.h"
#include "model/work.h"

namespace hearth {
namespace {

constexpr int kLength = 200;

std::unique_ptr<Runner> split(const Model& model, const std::vector<double>& shares, bool by_tensor,
                              const Capacity& capacity = roomy_capacity(kLength), int host_layers = 0) {
  PerSide<std::shared_ptr<Device>> devices;
  for (size_t side = 0; side <= shares.size(); ++side) devices[side] = make_cpu_device(1);
  const Placement placement{.gpu_layers = model.facts.layers + 1 - host_layers,
                            .gpu_embeddings = host_layers == 0,
                            .shares = shares,
                            .by_tensor = by_tensor};
  return make_staged_runner(model, placement, capacity, devices);
}

double mean_divergence(std::span<const float> base, std::span<const float> other, size_t vocabulary) {
  double sum = 0;
  for (size_t first = 0; first < base.size(); first += vocabulary) {
    const auto p = base.subspan(first, vocabulary), q = other.subspan(first, vocabulary);
    const double p_total = log_sum_exp(p), q_total = log_sum_exp(q);
    for (size_t i = 0; i < vocabulary; ++i) sum += std::exp(p[i] - p_total) * (p[i] - p_total - q[i] + q_total);
  }
  return sum * static_cast<double>(vocabulary) / static_cast<double>(base.size());
}

// Blocks of 32 weights let the small matrices be cut finely.
class SplitFamily : public testing::TestWithParam<std::string> {
 protected:
  std::vector<float> logits(Runner& runner, int piece = 50) const { return all_logits(runner, tokens_, piece); }

  const Model model_ = build_model(tiny_model(GetParam(), WeightType::Q8_0));
  const std::vector<Token> tokens_ = some_tokens(70, model_.facts.vocabulary);
  const std::vector<float> alone_ = logits(*run_on(make_cpu_device(1), model_, kLength));
};

TEST_P(SplitFamily, ALayerSplitGivesTheSameBits) {
  for (const std::vector<double>& shares : {std::vector<double>{1, 1}, {1, 1, 1}, {0, 2, 1}}) {
    EXPECT_TRUE(logits(*split(model_, shares, false)) == alone_) << shares.size();
  }
}

TEST_P(SplitFamily, APromptThatDevicesShareInPiecesGivesTheSameBits) {
  const auto last_logits = [&](Runner& runner) {
    Span prompt = span_of(runner, 0, 0, some_tokens(kLength, 600));
    prompt.outputs = 2;
    const Step step{{span_of(runner, 1, 0, {3}), prompt}};
    EXPECT_EQ(cut_for_relay(step, {2}).size(), 3U);
    runner.submit(step);
    const StepResult result = runner.collect();
    return std::pair(result.at(0).logits, result.at(1).logits);
  };
  const auto expected = last_logits(*run_on(make_cpu_device(1), model_, kLength));
  EXPECT_TRUE(last_logits(*split(model_, {1, 1}, false)) == expected);
  EXPECT_TRUE(last_logits(*split(model_, {1, 1}, false, roomy_capacity(kLength), 1)) == expected);
}

TEST_P(SplitFamily, ATensorSplitDiffersLessThanTheScalarDeviceDoes) {
  const size_t vocabulary = model_.facts.vocabulary;
  const double scalar = mean_divergence(logits(*run_on(make_reference_device(), model_, kLength)), alone_, vocabulary);
  for (const auto& [shares, host_layers] :
       {std::pair{std::vector<double>{1, 1}, 0}, {{1, 1, 1}, 0}, {{5, 1}, 0}, {{1, 0, 1}, 2}}) {
    const auto runner = split(model_, shares, true, roomy_capacity(kLength), host_layers);
    const std::vector<float> together = logits(*runner);
    EXPECT_LE(mean_divergence(alone_, together, vocabulary), 2 * scalar) << shares.size() << " " << shares[0];
    EXPECT_TRUE(logits(*runner, 33) == together);
  }
}

TEST_P(SplitFamily, EachRankReadsAboutItsShareAndMeetsTwiceALayer) {
  const Placement placement{
      .gpu_layers = model_.facts.layers + 1, .gpu_embeddings = true, .shares = {1, 1}, .by_tensor = true};
  const SplitProgram halves = split_program(model_, placement);
  // Gemma's per-layer inputs stay whole: they are small in a real model, and would need a third meeting.
  double whole = 0;
  for (const Op& op : model_.program.stages[0].ops) {
    for (const auto& [weight, used] : matrices_of(op)) {
      const std::string_view kind = name_parts(weight->name).kind;
      if (kind == "per_layer_model_proj.weight" || kind == "inp_gate.weight" || kind == "proj.weight")
        whole += static_cast<double>(weight->bytes());
    }
  }
  for (const Side side : {kGpu, kGpu + 1}) {
    EXPECT_LT(Work(halves.programs[side]).generation_bytes(0) - whole,
              0.62 * (Work(model_.program).generation_bytes(0) - whole));
    const auto is_gather = [](const Op& op) { return std::holds_alternative<Gather>(op); };
    EXPECT_EQ(std::ranges::count_if(halves.programs[side].stages.at(0).ops, is_gather), 2 * model_.facts.layers + 1);
  }
}

TEST_P(SplitFamily, GuessesAndMovedStatesChangeNothing) {
  for (const bool by_tensor : {false, true}) {
    expect_guesses_change_nothing(*split(model_, {1, 1}, by_tensor, guessing_capacity(0)),
                                  *split(model_, {1, 1}, by_tensor, guessing_capacity(7)), 24);
  }
}

INSTANTIATE_TEST_SUITE_P(Tiny, SplitFamily, testing::ValuesIn(tiny_model_names()), [](const auto& test) {
  std::string name = test.param.substr(5);
  std::ranges::replace(name, '-', '_');
  return name;
});

// Keys of few bits have centres and gains for each head, and Gemma's global layers store some channels once.
TEST(Split, EveryCacheTypeDividesWithItsHeads) {
  for (const char* name : {"tiny-qwen2", "tiny-gemma4-moe"}) {
    const ModelFile file = tiny_model(name, WeightType::Q8_0);
    const std::vector<Token> tokens = some_tokens(20, 600);
    for (int number = 0; number <= static_cast<int>(CacheType::turbo2); ++number) {
      const auto type = static_cast<CacheType>(number);
      Model model = build_model(file, {.cache = {type, type}});
      calibrate_keys(model, file, 1);
      const auto logits = [&](const std::unique_ptr<Runner>& runner) { return all_logits(*runner, tokens, 20); };
      const std::vector<float> alone = logits(split(model, {1}, false));
      const double scalar =
          mean_divergence(logits(run_on(make_reference_device(), model, kLength)), alone, model.facts.vocabulary);
      EXPECT_TRUE(logits(split(model, {1, 1}, false)) == alone) << name << number;
      EXPECT_LE(mean_divergence(alone, logits(split(model, {1, 1}, true)), model.facts.vocabulary), 2 * scalar)
          << name << number;
    }
  }
}

TEST(Split, DraftersGuessAsOnOneDevice) {
  for (const Pairing& pairing :
       {Pairing{"tiny-qwen35moe-MTP"}, {"tiny-gemma4", "tiny-gemma4-assistant"}, {"tiny-gpt-oss", "tiny-lfm2"}}) {
    const Model model = pairing.drafted(0);
    const auto drafts = [&](const std::vector<double>& shares, bool by_tensor) {
      const auto runner = split(model, shares, by_tensor, guessing_capacity(3));
      const Text text{0, some_tokens(Text::kPrompt + 1, 600)};
      run_span(*runner, text.prompt(*runner));
      return draft_round(*runner, text, Text::kPrompt, 2)[0].logits;
    };
    const std::vector<float> alone = drafts({1}, false);
    EXPECT_TRUE(drafts({1, 1}, false) == alone) << pairing;
    EXPECT_LT(mean_divergence(alone, drafts({1, 1}, true), alone.size()), 1e-3) << pairing;
  }
}

}  // namespace
}  // namespace hearth
