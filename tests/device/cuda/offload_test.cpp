// Models that are split between the CPU and the card, through the real plan and runner.
#include <gmock/gmock.h>

#include <algorithm>

#include "device/cpu/cpu_device.h"
#include "device/cuda/harness.h"
#include "device/reference/reference_device.h"
#include "model/harness.h"
#include "model/load.h"
#include "model/random/random_model.h"
#include "model/random/random_tensor.h"

namespace hearth::cuda {
namespace {

constexpr int kContext = 320;

struct Case {
  std::string model;
  int gpu_layers = 0;
  int cpu_moe_layers = 0;
  int prompt = 64;  // long enough for everything to stream
};

// The reference device stands in for the CPU, whose 8-bit activations would hide a small fault.
class Offload : public OnGpu, public testing::WithParamInterface<Case> {
 protected:
  std::unique_ptr<Runner> load_split(bool stream) {
    PerSide<std::shared_ptr<Device>> devices{make_reference_device(), make_cuda_device(gpu)};
    const auto cpu = make_cpu_device(1);
    const LoadSettings settings{.context = kContext,
                                .step_outputs = 8,
                                .sequences = 2,
                                .gpu_layers = GetParam().gpu_layers,
                                .cpu_moe_layers = GetParam().cpu_moe_layers,
                                .stream = stream};
    Plan plan = make_plan(model_, settings, {{{cpu.get(), size_t{1} << 32}, {devices[kGpu].get(), gpu.free_bytes}}});
    EXPECT_EQ(plan.streamed.empty(), !stream);
    for (const StreamedRun& run : plan.streamed) EXPECT_LE(run.least_tokens, GetParam().prompt);
    plan.placement.streaming.buffer_bytes = size_t{48} << 10;  // so that tiny matrices are cut into slices too
    return make_staged_runner(model_, plan.placement, roomy_capacity(kContext), std::move(devices));
  }

  // A prompt beside another sequence's generated token, and then two tokens that follow from its pick. The bias
  // decides the picks, so that rounding cannot send the two runners different ways.
  std::vector<SpanResult> converse(Runner& runner, int prompt) const {
    const auto pick = [](Span span, Token token, Role role) {
      span.role = role;
      span.outputs = std::min(span.outputs, 2);
      span.sampling = {.recent = {span.tokens.back()}, .biases = {{token, 1000}}};
      return span;
    };
    runner.submit({{pick(span_of(runner, 1, 0, {9}), 10, Role::generated),
                    pick(span_of(runner, 0, 0, some_tokens(prompt, 600)), 11, Role::prompt)}});
    std::vector<SpanResult> results;
    for (int i = 0; i < 2; ++i) {
      Step step{{pick(span_of(runner, 0, prompt + i, {kLastPick}), 12 + i, Role::generated)}};
      if (i == 0) step.spans.push_back(pick(span_of(runner, 1, 1, {kLastPick, 5}), 14, Role::prompt));
      runner.submit(step);
      std::ranges::move(runner.collect(), std::back_inserter(results));
    }
    std::ranges::move(runner.collect(), std::back_inserter(results));
    return results;
  }

  std::vector<SpanResult> expect_like_reference(bool stream, int prompt) {
    const auto expected = converse(*run_on(make_reference_device(), model_, kContext), prompt);
    auto actual = converse(*load_split(stream), prompt);
    for (size_t i = 0; i < expected.size(); ++i) {
      const auto rows = static_cast<int>(expected[i].logits.size()) / model_.facts.vocabulary;
      EXPECT_LT(worst_error(actual[i].logits, expected[i].logits, rows), 0.01) << "result " << i;
      EXPECT_EQ(actual[i].picked, expected[i].picked);
    }
    return actual;
  }

  const Model model_ = build_model(tiny_model(GetParam().model, WeightType::Q4_K));
};

TEST_P(Offload, MatchesTheReferenceStreamedOrNot) {
  const auto plain = expect_like_reference(false, 3);
  const auto streamed = expect_like_reference(true, GetParam().prompt);
  EXPECT_EQ(streamed[0].logits, plain[0].logits) << "another sequence's prompt changed these";
  EXPECT_EQ(streamed[3].logits, plain[3].logits) << "a short prompt was streamed";
}

INSTANTIATE_TEST_SUITE_P(Cuda, Offload,
                         testing::Values(Case{"tiny-granite", 1}, Case{"tiny-qwen2", 2}, Case{"tiny-lfm2", 3},
                                         Case{"tiny-gemma4", 2}, Case{"tiny-gemma4", 5},
                                         Case{"tiny-gemma4-moe", 1, 0, 192}, Case{"tiny-qwen35moe", 3, kAllLayers, 192},
                                         Case{"tiny-gpt-oss", 3, 1, 128}),
                         [](const auto& each) {
                           std::string name = each.param.model + "_" + std::to_string(each.param.gpu_layers);
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

using Streams = OnGpu;

TEST_F(Streams, ALongPromptRunsOnTheCardAndSaysSoAtLoad) {
  std::vector<std::string> lines;
  const auto logits = [&](bool stream, int prompt) {
    const auto runner = load_runner(
        tiny_model("tiny-llama", WeightType::Q4_K),
        {.context = 128, .threads = 1, .gpu_layers = 1, .stream = stream, .report = [&](const std::string& line) {
           lines.push_back(line);
         }});
    Span span = span_of(*runner, 0, 0, some_tokens(prompt, 600));
    span.outputs = 1;
    return run_span(*runner, span).logits;
  };
  const std::vector<float> too_short = logits(true, 63);
  EXPECT_EQ(too_short, logits(false, 63));
  EXPECT_THAT(lines.back(), testing::HasSubstr("do not stream"));
  const std::vector<float> plain = logits(false, 64), streamed = logits(true, 64);
  EXPECT_THAT(lines.back(), testing::HasSubstr("prompts of 64 tokens or more stream"));
  EXPECT_NE(streamed, plain);
  EXPECT_LT(worst_error(streamed, plain, 1), 0.05);
}

// Its rows are wider than the kernels take as floats, and its second matrix lands on the first one's bytes.
TEST_F(Streams, AStageTakesAWideImportAndGivesTheBitsOfResidentWeights) {
  ProgramBuilder builder;
  const Value in = builder.value(8192 + 288), hidden = builder.value(96), out = builder.value(40);
  builder.add(Linear{in, {}, {{.main = {random_tensor("first", WeightType::Q8_0, in.width, 96)}, .out = hidden}}});
  builder.add(Linear{hidden, {}, {{.main = {random_tensor("second", WeightType::F16, 96, 40)}, .out = out}}});
  Stage& stage = builder.program.stages[0];
  stage.imports = {in.id};
  stage.exports = {out.id};
  const auto result = [&](const std::unique_ptr<Executable>& executable) {
    Exchange exchange{random_floats(size_t{3} * in.width, -1, 1, 1), {}, {}};
    executable->run(0, {{make_span(0, 0, 3, Role::prompt, 1)}}, exchange);
    return exchange[out.id];
  };
  const std::vector<float> resident = result(load(builder.program, kTestCapacity));
  EXPECT_LT(worst_error(resident, result(make_reference_device()->load(builder.program, kTestCapacity)), 3), 0.01);
  stage.stream_bytes = 1;
  EXPECT_EQ(result(load(builder.program, kTestCapacity)), resident);
}

}  // namespace
}  // namespace hearth::cuda
