#include "engine/engine.h"

#include <gmock/gmock.h>

#include <cmath>
#include <latch>
#include <random>
#include <thread>

#include "engine/fake_runner.h"

namespace hearth {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Tokens = std::vector<Token>;

constexpr int kVocabulary = 50;

RunnerShape plain_shape() {
  return {.vocabulary = kVocabulary,
          .capacity = {.step_tokens = 128, .sequences = 2, .context = 640, .pages = 10, .window_pages = 8}};
}

struct Rig {
  explicit Rig(const RunnerShape& shape = plain_shape(), const SamplingSettings& defaults = {.seed = 1})
      : runner(new FakeRunner(shape)), engine(std::unique_ptr<Runner>(runner), defaults) {}

  Tokens ask(TokenRequest request) {
    Generation generation = engine.start(std::move(request));
    Tokens answer;
    while (const auto next = generation.next()) answer.push_back(next->token);
    stats = generation.stats();
    return answer;
  }

  FakeRunner* runner;
  Engine engine;
  GenerationStats stats;
};

Tokens random_tokens(std::mt19937& random, size_t count) {
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % kVocabulary);
  return tokens;
}

Tokens operator+(Tokens a, const Tokens& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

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
  rig.runner->on_submit = [&](const Span& span, int) { seen = *span.sampling; };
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
  rig.runner->on_submit = [&](const Span& span, int outstanding) {
    if (span.role == Role::generated) steps.emplace_back(span.tokens[0] == kLastPick, outstanding);
  };
  rig.ask({.prompt = {1, 2, 3}, .max_tokens = 5});
  const std::pair ahead(true, 1);
  EXPECT_THAT(steps, ElementsAre(std::pair(false, 0), ahead, ahead, ahead));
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
  rig.runner->on_submit = [&](const Span& span, int) {
    if (span.position != 0) return;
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
  rig.runner->on_submit = [&](const Span&, int) { release.wait(); };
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
  rig.runner->on_submit = [](const Span& span, int) {
    if (span.position == 3) fail("the card fell off the bus");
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

// A sliding window?, recurrent state?, a GPU?
class EveryShape : public testing::TestWithParam<std::tuple<bool, bool, bool>> {
 protected:
  static RunnerShape shape() {
    const auto [windowed, recurrent, gpu] = GetParam();
    RunnerShape shape = plain_shape();
    shape.window = windowed ? 70 : 0;
    shape.recurrent = recurrent;
    shape.prompt_alignment = gpu ? 64 : 1;
    shape.roles_agree = !gpu;
    shape.asynchronous = gpu;
    return shape;
  }
};

INSTANTIATE_TEST_SUITE_P(Engine, EveryShape, testing::Combine(testing::Bool(), testing::Bool(), testing::Bool()));

TEST_P(EveryShape, CachedEqualsCold) {
  std::mt19937 random(5);
  int reused = 0;
  for (int round = 0; round < 6; ++round) {
    RunnerShape warm_shape = shape(), cold_shape = shape();
    warm_shape.capacity.sequences = 1 + round % 3;
    warm_shape.capacity.window_pages = 5 + round;  // five is the least that a window and a step can need
    warm_shape.asynchronous = round % 2 == 0;
    cold_shape.capacity.step_tokens = 64;
    cold_shape.asynchronous = false;
    Rig warm(warm_shape);
    Tokens history;
    for (int turn = 0; turn < 25; ++turn) {
      const size_t cuts[] = {0, 0, random() % 12, random() % 12, random() % (history.size() + 1)};
      history.resize(std::min<size_t>(history.size() - std::min(history.size(), cuts[random() % 5]), 450));
      TokenRequest request{.prompt = history + random_tokens(random, history.empty() + random() % 100),
                           .sampling = {.repeat_penalty = 1.1F, .repeat_last_n = static_cast<int>(random() % 5) - 1},
                           .stop_tokens = random_tokens(random, random() % 3),
                           .max_tokens = static_cast<int>(random() % 80)};
      for (size_t mark = random() % 4; mark > 0; --mark) request.checkpoints.push_back(random() % 560);
      const Tokens answer = warm.ask(request);
      request.cache_prompt = false;
      ASSERT_EQ(answer, Rig(cold_shape).ask(request)) << "round " << round << ", turn " << turn;
      reused += warm.stats.cached_tokens > 0;
      history = request.prompt + answer;
    }
  }
  EXPECT_GT(reused, 30);
}

// The prompt ends in an opening that the next turn's prompt lacks, and the answer is longer than the window.
TEST_P(EveryShape, TheNextTurnReusesThePromptUpToItsLastMessage) {
  std::mt19937 random(6);
  Rig rig(shape());
  Tokens messages = random_tokens(random, 200);
  int expected = 0;
  for (int turn = 0; turn < 3; ++turn) {
    const int size = static_cast<int>(messages.size());
    rig.ask({.prompt = messages + Tokens{48, 49, 49, 49}, .max_tokens = 200, .checkpoints = {size}});
    EXPECT_EQ(rig.stats.cached_tokens, expected);
    expected = size - size % shape().prompt_alignment;
    messages = messages + Tokens(70, turn);
  }
}

TEST_P(EveryShape, ARepeatedPromptIsReusedWithoutAHint) {
  Rig rig(shape());
  for (int repeat = 0; repeat < 3; ++repeat) rig.ask({.prompt = Tokens(270, 2), .max_tokens = 200});
  EXPECT_GE(rig.stats.cached_tokens, 256);
}

}  // namespace
}  // namespace hearth
