// Every family on the CPU device, and split between two devices.
#include <gmock/gmock.h>

#include <cmath>

#include "device/cpu/cpu_device.h"
#include "device/reference/reference_device.h"
#include "model/harness.h"
#include "model/random/random_model.h"

namespace hearth {
namespace {

constexpr int kContext = 150;  // three pages, and three windows

class EveryFamily : public testing::TestWithParam<std::string> {
 protected:
  std::unique_ptr<Runner> on_cpu(int threads = 1) const { return run_on(make_cpu_device(threads), model_, kContext); }

  // A second CPU device stands in for the GPU.
  std::unique_ptr<Runner> placed(const Placement& placement) const {
    return make_staged_runner(model_, placement, roomy_capacity(kContext), {make_cpu_device(1), make_cpu_device(1)});
  }

  std::vector<Token> part(int first, int end) const { return {tokens_.begin() + first, tokens_.begin() + end}; }

  std::vector<float> rows(const std::vector<float>& logits, int first, int end) const {
    return {logits.begin() + first * model_.facts.vocabulary, logits.begin() + end * model_.facts.vocabulary};
  }

  const Model model_ = build_model(tiny_model(GetParam(), WeightType::Q4_K));
  const std::vector<Token> tokens_ = some_tokens(kContext, model_.facts.vocabulary);
};

TEST_P(EveryFamily, LogitsDoNotDependOnCutsOrThreads) {
  const std::vector<float> whole = all_logits(*on_cpu(), tokens_, kContext);
  for (const auto& [piece, threads] : {std::pair{1, 1}, {7, 3}, {65, 2}, {kContext, 5}}) {
    EXPECT_TRUE(all_logits(*on_cpu(threads), tokens_, piece) == whole) << piece << " tokens, " << threads << " threads";
  }
}

TEST_P(EveryFamily, LogitsDoNotDependOnOtherSequencesOrOnWhichAreWanted) {
  const auto runner = on_cpu();
  const std::vector<float> alone = all_logits(*runner, tokens_, kContext);
  Span silent = span_of(*runner, 1, 0, part(0, 70));
  silent.outputs = 0;
  runner->submit({{span_of(*runner, 0, 0, some_tokens(20, 600, 2)), silent}});
  Span rest = span_of(*runner, 1, 70, part(70, 100));
  rest.outputs = 2;
  runner->submit({{rest, span_of(*runner, 0, 20, {5})}});
  EXPECT_TRUE(runner->collect()[1].logits.empty());
  EXPECT_TRUE(runner->collect()[0].logits == rows(alone, 98, 100));
}

TEST_P(EveryFamily, TheCpuAgreesWithTheReferenceDevice) {
  const Model floats = build_model(tiny_model(GetParam(), WeightType::F32));
  const std::vector<float> expected = all_logits(*run_on(make_reference_device(), floats, kContext), part(0, 70), 33);
  const std::vector<float> found = all_logits(*run_on(make_cpu_device(1), floats, kContext), part(0, 70), 70);
  double error = 0, size = 0;
  for (size_t i = 0; i < expected.size(); ++i) {
    error += std::pow(found[i] - expected[i], 2);
    size += std::pow(expected[i], 2);
  }
  EXPECT_LT(std::sqrt(error / size), 1e-3);  // a key or value may round to the neighbouring f16
}

TEST_P(EveryFamily, AnyPlacementGivesTheSameLogits) {
  const std::vector<float> expected = all_logits(*on_cpu(), part(0, 12), 12);
  const int layers = model_.facts.layers;
  for (int gpu_layers = 1; gpu_layers <= layers + 1; ++gpu_layers) {
    for (const int cpu_moe_layers : {0, layers}) {
      const auto runner = placed({gpu_layers, cpu_moe_layers, gpu_layers > layers && cpu_moe_layers == 0});
      Span silent = span_of(*runner, 0, 0, part(0, 5));
      silent.outputs = 0;
      run_span(*runner, silent);
      EXPECT_TRUE(run_span(*runner, span_of(*runner, 0, 5, part(5, 12))).logits == rows(expected, 5, 12))
          << gpu_layers << " layers, experts of " << cpu_moe_layers;
    }
  }
}

// Of the two prompts, the first streams only dense products, and the second the experts too.
TEST_P(EveryFamily, StreamingHandsOverEveryValue) {
  const std::vector<float> expected = all_logits(*on_cpu(), tokens_, kContext);
  const int layers = model_.facts.layers;
  for (const auto& [gpu_layers, cpu_moe_layers] : {std::pair{1, 0}, {layers, layers}, {layers + 1, layers}}) {
    const auto runner = placed({gpu_layers, cpu_moe_layers, false, {1 << 20, kContext}});
    runner->submit({{span_of(*runner, 0, 0, part(0, 64)), span_of(*runner, 1, 0, part(0, 3))}});
    runner->submit({{span_of(*runner, 0, 64, part(64, 66)), span_of(*runner, 1, 3, part(3, kContext))}});
    const StepResult first = runner->collect(), second = runner->collect();
    EXPECT_TRUE(first[0].logits == rows(expected, 0, 64) && first[1].logits == rows(expected, 0, 3)) << gpu_layers;
    EXPECT_TRUE(second[0].logits == rows(expected, 64, 66) && second[1].logits == rows(expected, 3, kContext))
        << gpu_layers;
  }
}

TEST_P(EveryFamily, ACopiedStateGoesOnLikeTheOriginal) {
  const std::vector<Token> other = some_tokens(9, 600, 3);
  std::unique_ptr<Runner> runners[] = {placed({2}), run_on(make_reference_device(), model_, kContext)};
  for (const auto& runner : runners) {
    run_span(*runner, span_of(*runner, 0, 0, part(0, 6)));
    runner->copy(Unit::state, 0, 2);
    const std::vector<float> expected = run_span(*runner, span_of(*runner, 0, 6, part(6, 9))).logits;
    run_span(*runner, span_of(*runner, 0, 9, other));
    runner->copy(Unit::state, 2, 0);
    EXPECT_TRUE(run_span(*runner, span_of(*runner, 0, 6, part(6, 9))).logits == expected);
  }
}

TEST_P(EveryFamily, TheLastPickIsFedBackAcrossDevices) {
  const auto generate = [&](Runner& runner) {
    std::vector<Token> picks;
    for (int position = 0; position < 8; ++position) {
      Span span = span_of(runner, 1, position, {position == 0 ? 7 : kLastPick});
      span.sampling = {.seed = 4, .temperature = 1, .presence_penalty = 50, .recent = span.tokens};
      runner.submit({{span}});
      if (position > 0) picks.push_back(runner.collect()[0].picked);
    }
    return picks;
  };
  const std::vector<Token> expected = generate(*on_cpu());
  EXPECT_EQ(std::ranges::adjacent_find(expected), expected.end());
  EXPECT_EQ(generate(*placed({2})), expected);
}

INSTANTIATE_TEST_SUITE_P(Tiny, EveryFamily, testing::ValuesIn(tiny_model_names()), [](const auto& test) {
  std::string name = test.param.substr(5);
  std::ranges::replace(name, '-', '_');
  return name;
});

}  // namespace
}  // namespace hearth
