#include "device/pick.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "device/cuda/harness.h"

namespace hearth::cuda {
namespace {

using Picks = OnGpu;

TEST_F(Picks, EqualTheHostsForRandomSettings) {
  const int vocabulary = emulated() ? 2500 : 150000;
  ProgramBuilder builder;
  // Logits from f16 weights have many ties.
  const auto executable = load(builder.finish(builder.noise(vocabulary), 3), kTestCapacity);
  std::mt19937 random(1);
  const auto any = [&](auto... options) { return std::array{options...}[random() % sizeof...(options)]; };
  for (int round = 0; round < 80; ++round) {
    Span span = make_span(round % 4, round, 1, Role::generated, 1);
    Sampling sampling{random(),
                      any(0.0F, 0.7F, 1.5F, 5.0F),
                      any(0, 1, 5, 40, 1500, 1000000),
                      any(1.0F, 0.9F, 0.3F, 0.0F),
                      any(0.0F, 0.05F, 1.0F),
                      any(1.0F, 1.3F),
                      any(0.0F, 1.5F),
                      any(0.0F, 0.4F)};
    std::vector<float> logits = run_step(*executable, {{span}})[0].logits;
    const auto best = static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
    sampling.recent = {best, 7, any(best, 9), vocabulary - 1};
    if (round % 3 == 0) sampling.biases = {{best, -INFINITY}, {vocabulary - 2, 9}};
    span.sampling = sampling;
    EXPECT_EQ(run_step(*executable, {{span}})[0].picked, pick_token(logits, sampling, round + 1)) << "round " << round;
  }
}

TEST_F(Picks, FeedTheNextStepBeforeTheyAreCollected) {
  ProgramBuilder builder;
  const Program program = builder.finish(builder.noise(64));
  const auto generate = [&](bool ahead) {
    const auto executable = load(program, kTestCapacity);
    std::vector<Token> picks;
    std::vector<std::vector<float>> logits;
    const auto collect = [&] {
      const SpanResult result = executable->collect()[0];
      picks.push_back(result.picked);
      logits.push_back(result.logits);
    };
    Exchange exchange;
    for (int position = 0; position < 12; ++position) {
      Span span = make_span(2, position, 1, Role::generated, 1);
      span.return_logits = position % 4 != 3;
      if (position > 0) span.tokens = {ahead ? kLastPick : picks.back()};
      span.sampling = Sampling{.seed = 5, .temperature = 1, .presence_penalty = 2, .recent = span.tokens};
      executable->run(0, {{span}}, exchange);
      if (!ahead || position > 0) collect();
    }
    if (ahead) collect();
    return std::pair{picks, logits};
  };
  EXPECT_EQ(generate(true), generate(false));
}

}  // namespace
}  // namespace hearth::cuda
