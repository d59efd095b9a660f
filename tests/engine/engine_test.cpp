#include "engine/engine.h"

#include <gmock/gmock.h>

#include <cmath>
#include <latch>
#include <thread>

#include "engine/rig.h"

namespace hearth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Engine, EndsAtTheLimitAStopTokenOrTheContext) {
  Rig rig;
  const Tokens answer = rig.ask({.prompt = {1, 2, 3}, .max_tokens = 5});
  EXPECT_EQ(answer.size(), 5U);
  EXPECT_EQ(rig.stats.ending, Ending::max_tokens);
  EXPECT_EQ(rig.stats.prompt_tokens, 3);

  EXPECT_THAT(rig.ask({.prompt = {1, 2, 3}, .stop_tokens = {answer[1]}}), ElementsAre(answer[0], answer[1]));
  EXPECT_EQ(rig.stats.ending, Ending::stop_token);
  EXPECT_EQ(rig.stats.generated_tokens, 2);

  EXPECT_EQ(rig.ask({.prompt = Tokens(630, 7)}).size(), 10U);
  EXPECT_EQ(rig.stats.ending, Ending::context_full);
}

TEST(Engine, ALimitOfZeroOnlyFillsTheCache) {
  Rig rig;
  EXPECT_TRUE(rig.ask({.prompt = Tokens(200, 7), .max_tokens = 0}).empty());
  EXPECT_EQ(rig.stats.ending, Ending::max_tokens);
  rig.ask({.prompt = Tokens(201, 7), .max_tokens = 1});
  EXPECT_EQ(rig.stats.cached_tokens, 200);
  rig.ask({.prompt = Tokens(201, 7), .max_tokens = 1, .cache_prompt = false});
  EXPECT_EQ(rig.stats.cached_tokens, 0);
}

TEST(Engine, RefusesBadRequestsAndGoesOn) {
  Rig rig;
  const auto refuses = [&](const TokenRequest& request, const char* words) {
    EXPECT_THAT([&] { rig.engine.start(request); }, ThrowsMessage<Error>(HasSubstr(words)));
  };
  refuses({}, "empty");
  refuses({.prompt = Tokens(640, 1)}, "(640 tokens) exceeds the available context size (640 tokens)");
  refuses({.prompt = {kVocabulary}}, "outside the vocabulary");
  refuses({.prompt = {kLastPick}}, "outside the vocabulary");
  refuses({.prompt = {1}, .sampling = {.top_p = 1.5F}}, "top_p");
  refuses({.prompt = {1}, .sampling = {.temperature = NAN}}, "temperature");
  refuses({.prompt = {1}, .sampling = {.repeat_penalty = 0.0F}}, "repeat_penalty");
  refuses({.prompt = {1}, .biases = {{99, 1}}}, "logit_bias");
  refuses({.prompt = {1}, .biases = {{1, INFINITY}}}, "logit_bias");
  refuses({.prompt = {1}, .top_logprobs = -2}, "log-probabilities");
  EXPECT_EQ(rig.ask({.prompt = {1}, .max_tokens = 2}).size(), 2U);
}

TEST(Engine, TakesSamplingFromTheRequestThenTheDefaultsThenTheBuiltIns) {
  Rig rig(plain_shape(), {.temperature = 0.5F, .top_k = 7, .presence_penalty = 1.0F, .repeat_last_n = 2});
  Sampling seen;
  rig.runner->on_submit = [&](const Step& step, int) { seen = *step.spans[0].sampling; };
  rig.ask({.prompt = {1, 2, 3}, .sampling = {.top_k = 3}, .biases = {{4, 1}, {4, 2}}, .max_tokens = 1});
  EXPECT_EQ(seen.top_k, 3);
  EXPECT_EQ(seen.temperature, 0.5F);
  EXPECT_EQ(seen.top_p, 0.95F);
  EXPECT_EQ(seen.seed, rig.stats.seed);
  EXPECT_THAT(seen.recent, ElementsAre(2, 3));
  ASSERT_EQ(seen.biases.size(), 1U);
  EXPECT_EQ(seen.biases[0].bias, 3);

  const uint64_t first_seed = seen.seed;
  rig.ask({.prompt = {1}, .max_tokens = 1});
  EXPECT_NE(seen.seed, first_seed);
}

TEST(Engine, SubmitsTheNextStepBeforeCollectingTheLast) {
  Rig rig;
  std::vector<std::pair<bool, int>> steps;  // fed kLastPick?, steps already outstanding
  rig.runner->on_submit = [&](const Step& step, int outstanding) {
    const Span& span = step.spans[0];
    if (span.role == Role::generated) steps.emplace_back(span.tokens[0] == kLastPick, outstanding);
  };
  rig.ask({.prompt = {1, 2, 3}, .max_tokens = 5});
  const std::pair ahead(true, 1);
  EXPECT_THAT(steps, ElementsAre(ahead, ahead, ahead, ahead));
}

TEST(Engine, GivesLogProbabilities) {
  Rig rig;
  Generation generation = rig.engine.start({.prompt = {1}, .max_tokens = 3, .top_logprobs = 1000});
  int count = 0;
  for (; const auto next = generation.next(); ++count) {
    ASSERT_EQ(std::ssize(next->top), kVocabulary);
    EXPECT_TRUE(std::ranges::is_sorted(next->top, std::greater(), &TokenLogprob::logprob));
    EXPECT_EQ(std::ranges::find(next->top, next->token, &TokenLogprob::token)->logprob, next->logprob);
    double total = 0;
    for (const TokenLogprob& rival : next->top) total += std::exp(rival.logprob);
    EXPECT_NEAR(total, 1, 1e-5);
  }
  EXPECT_EQ(count, 3);
}

TEST(Engine, ACancelledPromptStopsAndItsRetryGoesOnFromThere) {
  Rig rig;
  std::latch started(1), cancelled(1);
  rig.runner->on_submit = [&](const Step& step, int) {
    if (step.spans[0].position != 0) return;
    started.count_down();
    cancelled.wait();
  };
  const TokenRequest request{.prompt = Tokens(600, 3), .max_tokens = 4};
  Generation generation = rig.engine.start(request);
  started.wait();
  EXPECT_FALSE(generation.wait_for(std::chrono::milliseconds(1)));
  generation.cancel();
  EXPECT_FALSE(generation.next());
  EXPECT_EQ(generation.stats().ending, Ending::cancelled);
  cancelled.count_down();

  EXPECT_EQ(rig.ask(request), Rig().ask(request));
  EXPECT_EQ(rig.stats.cached_tokens, 128);
}

TEST(Engine, RefusesRequestsBeyondAFullQueue) {
  Rig rig;
  std::latch release(1);
  rig.runner->on_submit = [&](const Step&, int) { release.wait(); };
  std::vector<Generation> held;
  for (int i = 0; i <= Engine::kMaxQueued; ++i) held.push_back(rig.engine.start({.prompt = {1}, .max_tokens = 1}));
  EXPECT_THROW(rig.engine.start({.prompt = {1}}), QueueFull);
  held.pop_back();
  EXPECT_NO_THROW(rig.engine.start({.prompt = {1}}));
  release.count_down();
  EXPECT_TRUE(held.back().next());
}

TEST(Engine, ADeviceErrorReachesEveryCaller) {
  Rig rig;
  rig.runner->on_submit = [](const Step& step, int) {
    if (step.spans[0].position == 3) fail("the card fell off the bus");
  };
  for (int request = 0; request < 2; ++request) {
    EXPECT_THAT([&] { rig.ask({.prompt = {1}}); }, ThrowsMessage<Error>(HasSubstr("fell off")));
  }
}

TEST(Engine, CallersInACrowdGetTheirSoloAnswers) {
  Rig rig;
  std::vector<std::jthread> callers;
  for (Token caller = 0; caller < 8; ++caller) {
    callers.emplace_back([&, caller] {
      const TokenRequest request{.prompt = Tokens(70, 1) + Tokens(caller, caller), .max_tokens = 20};
      Generation generation = rig.engine.start(request);
      for (const Token expected : Rig().ask(request)) EXPECT_EQ(generation.next()->token, expected);
    });
  }
}

TEST(Engine, PoolsEmbeddings) {
  RunnerShape shape = plain_shape();
  shape.embedding = 3;
  shape.capacity.step_outputs = 100;
  Rig rig(shape);
  const auto embed = [&](Pooling pooling) {
    Generation generation = rig.engine.start({.prompt = Tokens(250, 4), .max_tokens = 0, .pooling = pooling});
    EXPECT_FALSE(generation.next());
    return generation.embedding();
  };
  const std::vector<float> rows = embed(Pooling::none);
  ASSERT_EQ(rows.size(), 750U);
  EXPECT_THAT(embed(Pooling::first), ElementsAre(rows[0], rows[1], rows[2]));
  EXPECT_THAT(embed(Pooling::last), ElementsAre(rows[747], rows[748], rows[749]));
  double sum = 0;
  for (size_t i = 1; i < rows.size(); i += 3) sum += rows[i];
  EXPECT_NEAR(embed(Pooling::mean).at(1), sum / 250, 1e-3);
  EXPECT_THAT([&] { rig.engine.start({.prompt = {1}}); }, ThrowsMessage<Error>(HasSubstr("embeddings")));
}

TEST(Engine, AConstraintHoldsAndADeadEndFailsOnlyItsRequest) {
  Rig rig;
  const Tokens answer = rig.ask({.prompt = {1}, .max_tokens = 300, .constraint = std::make_shared<EvenAfterSeven>()});
  EvenAfterSeven check;
  int bound = 0;
  for (const Token token : answer) {
    bound += check.binds();
    EXPECT_TRUE(!check.binds() || check.allows(token));
    check.accept(token);
  }
  EXPECT_GT(bound, 30);

  TokenRequest impossible{.prompt = {1}, .constraint = std::make_shared<EvenAfterSeven>()};
  for (Token token = 0; token < kVocabulary; token += 2) impossible.biases.push_back({token, -INFINITY});
  EXPECT_THAT([&] { rig.ask(impossible); }, ThrowsMessage<Error>(HasSubstr("no token can continue")));
  EXPECT_EQ(rig.ask({.prompt = {1}, .max_tokens = 2}).size(), 2U);
}

TEST(Engine, AShiftGoesOnAsThePromptWithoutItsOlderHalfWould) {
  Rig rig(plain_shape(), {.temperature = 0.0F}, {.context_shift = true, .keep = 40});
  const Tokens prompt(600, 5);
  const Tokens answer = rig.ask({.prompt = prompt, .max_tokens = 70});
  ASSERT_EQ(answer.size(), 70U);
  const Tokens before(answer.begin(), answer.begin() + 40), after(answer.begin() + 40, answer.end());
  EXPECT_EQ(rig.ask({.prompt = Tokens(300, 5) + before, .max_tokens = 30}), after);
}

}  // namespace
}  // namespace hearth
