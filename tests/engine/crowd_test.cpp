#include <latch>
#include <thread>

#include "engine/rig.h"

namespace hearth {
namespace {

// Holds the engine in its first step until the other requests have arrived.
std::vector<Generation> start_together(Rig& rig, const std::vector<TokenRequest>& requests,
                                       const std::function<void(const Step&)>& watch = {}) {
  const auto arrived = std::make_shared<std::latch>(1);
  rig.runner->on_submit = [arrived, watch](const Step& step, int) {
    arrived->wait();
    if (watch) watch(step);
  };
  std::vector<Generation> generations;
  generations.reserve(requests.size());
  for (const TokenRequest& request : requests) generations.push_back(rig.engine.start(request));
  arrived->count_down();
  return generations;
}

TokenRequest random_request(std::mt19937& random, const std::vector<Tokens>& openings) {
  Tokens opening = openings[random() % openings.size()];
  if (random() % 3 == 0) opening.resize(random() % opening.size());
  const int checkpoint = static_cast<int>(opening.size());
  TokenRequest request{.prompt = opening + random_tokens(random, 1 + random() % 90),
                       .sampling = {.repeat_penalty = 1.2F, .repeat_last_n = static_cast<int>(random() % 6) - 1},
                       .stop_tokens = random_tokens(random, random() % 3 == 0),
                       .max_tokens = static_cast<int>(random() % 200),
                       .checkpoints = {checkpoint}};
  if (random() % 3 == 0) request.constraint = std::make_shared<EvenAfterSeven>();
  if (random() % 5 == 0) request.sampling.typical_p = 0.9F;
  if (random() % 8 == 0) request.slot = 0;
  request.cache_prompt = random() % 8 != 0;
  return request;
}

// The cache is too small for them all, some hang up, and in some rounds a drafter guesses.
TEST_P(EveryShape, ACrowdGetsItsSoloAnswers) {
  std::mt19937 random(8);
  int64_t guesses = 0, right_guesses = 0;
  for (int round = 0; round < 4; ++round) {
    RunnerShape crowded = shape_for(2 + round, round % 2 == 0 ? 0 : 4000);
    crowded.capacity.pages += 3 * round;
    crowded.capacity.window_pages = 5 + 4 * round;
    crowded.capacity.guesses = round == 0 ? 0 : 9;
    crowded.capacity.step_outputs += 12;
    crowded.has_drafter = round >= 2;
    Rig rig(crowded, {.seed = 1}, {.drafting = {.insist = true, .most = round == 3 ? std::optional(5) : std::nullopt}});
    const std::vector<Tokens> openings{random_tokens(random, 20), random_tokens(random, 150),
                                       random_tokens(random, 330)};
    std::vector<TokenRequest> requests(14);
    for (TokenRequest& request : requests) request = random_request(random, openings);
    std::vector<Generation> generations = start_together(rig, requests);
    for (size_t i = 0; i < requests.size(); ++i) {
      if (i % 5 == 1 && i + 2 < requests.size()) generations[i + 2].cancel();
      const Tokens answer = read_answer(generations[i]);
      if (i % 5 != 3) ASSERT_EQ(answer, solo(requests[i])) << "round " << round << ", request " << i;
    }
    const EngineMetrics metrics = rig.engine.metrics();
    guesses += metrics.guesses;
    right_guesses += metrics.right_guesses;
    EXPECT_TRUE(round == 0 || metrics.spans > metrics.steps);
  }
  EXPECT_GT(right_guesses, 200);
  EXPECT_GT(guesses - right_guesses, 200);
}

TEST_P(EveryShape, AnswersThatOutgrowTheCacheTogetherTakeTurns) {
  RunnerShape tight = shape_for(3);
  tight.capacity.window_pages = 12;
  Rig rig(tight);
  const std::vector<TokenRequest> requests{
      {.prompt = Tokens(10, 1)}, {.prompt = Tokens(70, 2)}, {.prompt = Tokens(10, 3)}};
  size_t widest = 0;
  std::vector<Generation> generations =
      start_together(rig, requests, [&](const Step& step) { widest = std::max(widest, step.spans.size()); });
  for (size_t i = 0; i < requests.size(); ++i) {
    EXPECT_EQ(read_answer(generations[i]), solo(requests[i]));
    EXPECT_EQ(generations[i].stats().ending, Ending::context_full);
  }
  EXPECT_EQ(widest, 3U);
}

TEST_P(EveryShape, APromptThatArrivesSeveralTimesAtOnceIsProcessedOnce) {
  RunnerShape wide = shape_for(4, 1 << 20);
  wide.capacity.pages = 30;
  wide.capacity.window_pages = 24;
  Rig rig(wide);
  std::vector<TokenRequest> requests;
  for (Token end = 2; end < 6; ++end)
    requests.push_back({.prompt = Tokens(400, 1) + Tokens(10, end), .max_tokens = 50});
  std::vector<Generation> generations = start_together(rig, requests);
  for (size_t i = 0; i < requests.size(); ++i) {
    EXPECT_EQ(read_answer(generations[i]), solo(requests[i]));
    EXPECT_GE(generations[i].stats().cached_tokens, i == 0 ? 0 : 384);
  }
}

TEST(Crowd, AStreamGetsATokenWithEachPieceOfALongPrompt) {
  RunnerShape shape = plain_shape();
  shape.capacity = {.step_tokens = 128, .step_outputs = 2, .sequences = 3, .context = 640, .pages = 20, .running = 2};
  Rig rig(shape);
  int pieces = 0;
  std::vector<Generation> generations = start_together(
      rig, {{.prompt = {1}, .max_tokens = 200}, {.prompt = Tokens(600, 2), .max_tokens = 1}}, [&](const Step& step) {
        if (step.spans.back().role != Role::prompt || step.spans.back().tokens[0] != 2) return;
        ++pieces;
        EXPECT_EQ(step.spans.size(), 2U);
      });
  for (Generation& generation : generations) read_answer(generation);
  EXPECT_GE(pieces, 5);
  const std::vector<SlotStatus> slots = rig.engine.slots();
  EXPECT_EQ(slots.at(0).generated_tokens, 200);
  EXPECT_EQ(slots.at(1).prompt_tokens, 600);
  EXPECT_EQ(rig.engine.metrics().generated_tokens, 201);
}

}  // namespace
}  // namespace hearth
