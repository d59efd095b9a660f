#include "device/pick.h"

#include <algorithm>

#include "device/cpu/rig.h"
#include "device/noise.h"

namespace hearth {
namespace {

// Every stage of the sampler over the whole vocabulary, as its description reads.
Token plain_pick(Floats logits, const Sampling& sampling, int position) {
  for (const LogitBias& bias : sampling.biases) logits[bias.token] += bias.bias;
  std::vector<int> seen(logits.size());
  for (const Token token : sampling.recent) ++seen[token];
  for (size_t i = 0; i < logits.size(); ++i) {
    if (seen[i] == 0) continue;
    logits[i] = logits[i] > 0 ? logits[i] / sampling.repeat_penalty : logits[i] * sampling.repeat_penalty;
    logits[i] -= static_cast<float>(seen[i]) * sampling.frequency_penalty + sampling.presence_penalty;
  }
  std::vector<Token> ranked(logits.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::ranges::stable_sort(ranked, [&](Token a, Token b) { return logits[a] > logits[b]; });
  if (sampling.temperature == 0) return ranked[0];
  if (sampling.top_k > 0) ranked.resize(std::min<size_t>(ranked.size(), sampling.top_k));

  const auto weight = [&](Token token) { return std::exp(double{logits[token]} - logits[ranked[0]]); };
  double total = 0;
  for (const Token token : ranked) total += weight(token);
  const auto score = [&](Token token) {
    return logits[token] / sampling.temperature + gumbel_noise(sampling.seed, position, token);
  };
  Token best = ranked[0];
  double sum = 0;
  for (const Token token : ranked) {
    if (weight(token) < sampling.min_p) break;
    if (score(token) > score(best)) best = token;
    sum += weight(token);
    if (sampling.top_p < 1 && sum >= sampling.top_p * total) break;
  }
  return best;
}

TEST(Pick, AgreesWithThePlainSampler) {
  std::mt19937 random(3);
  const auto one_of = [&]<class T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  Rig rig(1);
  for (int round = 0; round < 600; ++round) {
    const int vocabulary = round == 0 ? 250'000 : one_of({1, 7, 100, 1501});
    const float reach = one_of({1.0F, 8.0F, 60.0F});
    Floats logits = rig.uniform(vocabulary, -reach, reach);
    if (round % 3 == 1) std::ranges::transform(logits, logits.begin(), roundf);  // with ties
    Sampling sampling{random(),
                      one_of({0.0F, 0.3F, 1.0F, 5.0F}),
                      one_of({0, 0, 1, 20, 5000}),
                      one_of({1.0F, 1.0F, 0.0F, 0.4137F, 0.9513F}),
                      one_of({0.0F, 0.05F, 1.0F}),
                      one_of({1.0F, 1.3F}),
                      one_of({0.0F, 1.5F}),
                      one_of({0.0F, 0.2F})};
    for (int i = 0; i < 64; ++i) sampling.recent.push_back(static_cast<Token>(random() % vocabulary));
    if (vocabulary > 1) sampling.biases = {{0, -INFINITY}, {vocabulary - 1, 2}};
    const Token expected = plain_pick(logits, sampling, round);
    ASSERT_EQ(pick_token(logits, sampling, round), expected) << "round " << round;
  }
}

TEST(Pick, DrawsInProportionToProbability) {
  const Floats shares{0.5F, 0.3F, 0.15F, 0.05F};
  std::vector<double> counts(shares.size());
  for (int position = 0; position < 20'000; ++position) {
    Floats logits;
    for (const float share : shares) logits.push_back(2 * std::log(share));
    ++counts[pick_token(logits, {.seed = 9, .temperature = 2}, position)];
  }
  for (size_t i = 0; i < shares.size(); ++i) EXPECT_NEAR(counts[i] / 20'000, shares[i], 0.012);
}

TEST(Pick, StaysInTheVocabularyOnLogitsThatAreNotNumbers) {
  for (const float odd : {NAN, -INFINITY, INFINITY}) {
    Floats logits(100, odd);
    EXPECT_EQ(pick_token(logits, {.temperature = 1, .top_p = 0.9F}, 0), 0);
  }
}

}  // namespace
}  // namespace hearth
