#include <numeric>

#include "engine/guesser.h"
#include "engine/rig.h"

namespace hearth {
namespace {

using testing::ElementsAre;

StepCosts measured(const std::function<double(int)>& seconds) {
  StepCosts costs;
  for (int round = 0; round < 20; ++round) {
    for (const int tokens : {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64}) costs.record(tokens, seconds(tokens));
  }
  return costs;
}

Offer offer_of(double chance, int count) {
  Offer offer;
  for (int i = 1; i <= count; ++i) offer.chances.push_back(std::pow(chance, i));
  return offer;
}

TEST(SuffixMatcher, FindsAMatchAsLongAsANaiveSearchDoes) {
  std::mt19937 random(1);
  Tokens tokens;
  SuffixMatcher matcher;
  for (int size = 1; size < 400; ++size) {
    tokens.push_back(static_cast<Token>(random() % 5));
    matcher.update(tokens);
    int longest = 0;
    std::set<Token> followers;
    for (int end = 1; end < size; ++end) {
      int length = 0;
      while (length < end && tokens[end - 1 - length] == tokens[size - 1 - length]) ++length;
      if (length > longest) followers.clear();
      longest = std::max(longest, length);
      if (length == longest) followers.insert(tokens[end]);
    }
    ASSERT_EQ(matcher.length(), longest < 2 ? 0 : longest);
    if (longest >= 2) EXPECT_TRUE(followers.contains(matcher.guess(tokens, 1)[0]));
  }
}

TEST(SuffixMatcher, RepeatsAMatchThatReachesTheEnd) {
  const Tokens tokens{9, 1, 2, 1, 2};
  SuffixMatcher matcher;
  matcher.update(tokens);
  EXPECT_THAT(matcher.guess(tokens, 5), ElementsAre(1, 2, 1, 2, 1));
}

TEST(StepCosts, LearnTheCurveAndFollowTheMachine) {
  const auto curve = [](int tokens) { return std::max(0.02, 0.007 * tokens); };
  StepCosts costs = measured(curve);
  for (const int tokens : {1, 2, 5, 20, 64}) EXPECT_NEAR(costs.of(tokens) / curve(tokens), 1, 0.05);
  for (int step = 0; step < 20; ++step) costs.record(1, 0.04);
  EXPECT_NEAR(costs.of(16) / curve(16), 2, 0.4);
}

TEST(StepCosts, CutPromptsBesideStreamsToAFifthOfASecond) {
  StepCosts costs;
  for (int step = 0; step < 10; ++step) {
    costs.record_prompt(costs.prompt_beside_streams(), 1, 0.02 + 0.001 * costs.prompt_beside_streams());
  }
  EXPECT_NEAR(costs.prompt_beside_streams(), 180, 5);
}

TEST(ShareRoom, GuessesAsFarAsPays) {
  const StepCosts flat = measured([](int) { return 0.01; });
  const StepCosts linear = measured([](int tokens) { return 0.01 * tokens; });
  const StepCosts knee = measured([](int tokens) { return std::max(0.04, 0.01 * tokens); });
  const std::vector<Offer> good{offer_of(0.9, 20)};
  EXPECT_THAT(share_room(good, 10, flat), ElementsAre(10));
  EXPECT_THAT(share_room(good, 10, linear), ElementsAre(0));
  EXPECT_THAT(share_room(good, 10, knee), ElementsAre(3));
  EXPECT_THAT(share_room(std::vector{offer_of(0.5, 20), offer_of(0.9, 20)}, 8, flat), ElementsAre(1, 7));

  std::vector<Offer> named{offer_of(0.1, 20)};
  named[0].least = 2;
  EXPECT_THAT(share_room(named, 10, linear), ElementsAre(2));
}

TEST(Guesser, GivesUpOnADrafterThatFailsAndLaterTriesAgain) {
  const StepCosts costs = measured([](int tokens) { return 0.01 + 0.002 * tokens; });
  Guesser guesser({.match_suffixes = false}, true);
  int rounds = 0;
  for (int token = 0; token < 1000; ++token) {
    const int count = share_room(std::vector{guesser.offer(7)}, 7, costs)[0];
    guesser.record_model(count, 0);
    guesser.update({});
    rounds += count > 0;
  }
  EXPECT_GT(rounds, 10);
  EXPECT_LT(rounds, 70);
}

TEST(Guesser, GoesDeepOnlyWhereLongStepsAreClearlyCheaper) {
  Guesser guesser({}, false);
  Tokens tokens;
  for (int position = 0; position < 1500; ++position) {
    tokens.push_back(position % 800);
    guesser.update(tokens);
  }
  const auto depth = [&](double fixed) {
    const StepCosts costs = measured([&](int count) { return fixed + 0.005 * std::max(count, 12); });
    return share_room(std::vector{guesser.offer(63)}, 63, costs)[0];
  };
  EXPECT_EQ(depth(0.001), 11);
  EXPECT_EQ(depth(0.1), 63);
}

TEST_P(EveryShape, NothingIsGuessedBeyondAStopToken) {
  RunnerShape drafting = shape();
  drafting.capacity.guesses = 63;
  drafting.capacity.step_outputs = 64;
  Rig rig(drafting, {.seed = 1}, {.drafting = {.insist = true, .least = 1}});
  Tokens file(30);
  std::iota(file.begin(), file.end(), 1);
  rig.runner->script = [&](int position) { return file[position % 30]; };
  Generation generation = rig.engine.start({.prompt = file, .stop_tokens = {25}, .max_tokens = 100});
  while (generation.next()) {
  }
  EXPECT_EQ(generation.stats().generated_tokens, 25);
  EXPECT_GT(generation.stats().guesses, 0);
  EXPECT_EQ(generation.stats().guesses, generation.stats().right_guesses);
}

// The answer copies the prompt, with a change.
TEST_P(EveryShape, SuffixMatchingChangesNeitherTokensNorLogProbabilities) {
  std::mt19937 random(9);
  const Tokens file = random_tokens(random, 200);
  const auto answer = [&](std::optional<int> most_guesses, GenerationStats& stats) {
    RunnerShape drafting = shape();
    drafting.capacity.guesses = 63;
    drafting.capacity.step_outputs = 64;
    Rig rig(drafting, {.seed = 1}, {.drafting = {.insist = true}});
    rig.runner->script = [&](int position) { return position == 300 ? 0 : file[position % 200]; };
    Generation generation =
        rig.engine.start({.prompt = file, .max_tokens = 190, .top_logprobs = 2, .most_guesses = most_guesses});
    std::vector<std::pair<Token, float>> rivals;
    while (const auto next = generation.next()) {
      for (const auto& [token, logprob] : next->top) rivals.emplace_back(token, logprob);
    }
    stats = generation.stats();
    return rivals;
  };
  GenerationStats plain, drafted;
  EXPECT_EQ(answer(std::nullopt, drafted), answer(0, plain));
  EXPECT_EQ(plain.guesses, 0);
  EXPECT_GT(drafted.right_guesses, 80);
  EXPECT_GE(drafted.guesses, drafted.right_guesses);
}

}  // namespace
}  // namespace hearth
