#include "engine/samplers.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "base/error.h"
#include "device/noise.h"
#include "device/pick.h"
#include "engine/samplers_dry.h"
#include "format/metadata.h"

namespace hearth {
namespace {

using Names = std::vector<std::string>;
using testing::ElementsAre;

std::vector<float> random_logits(std::mt19937& random, size_t count, float spread = 2) {
  std::vector<float> logits(count);
  for (float& logit : logits) logit = random() % 9 == 0 ? -INFINITY : std::normal_distribution(0.0F, spread)(random);
  return logits;
}

std::vector<Token> random_history(std::mt19937& random, int kinds) {
  std::vector<Token> history(1 + random() % 40);
  for (Token& token : history) token = static_cast<Token>(random() % kinds);
  return history;
}

// Every sampler as its definition reads, over a list that is sorted anew each time.
struct Naive {
  struct Entry {
    Token token;
    double logit, p = 0;
  };

  const SamplingSettings& s;
  std::span<const Token> history;
  std::vector<Entry> entries;

  void normalise() {
    std::ranges::stable_sort(entries, std::greater(), &Entry::logit);
    const double total = sum([&](Entry e) { return std::exp(e.logit - entries[0].logit); });
    for (Entry& e : entries) e.p = std::exp(e.logit - entries[0].logit) / total;
  }

  double sum(const std::function<double(Entry)>& term) const {
    return std::accumulate(entries.begin(), entries.end(), 0.0,
                           [&](double so_far, Entry e) { return so_far + term(e); });
  }

  void keep_share(double share) {
    size_t kept = 0;
    for (double p = 0; kept < entries.size() && (p < share || std::cmp_less(kept, std::max(*s.min_keep, 1)));) {
      p += entries[kept++].p;
    }
    entries.resize(kept);
  }

  void apply(std::string_view name) {
    normalise();
    const auto size = static_cast<double>(entries.size());
    const double entropy = sum([](Entry e) { return -e.p * std::log(e.p); });
    const auto keep = [&](double count) { entries.resize(static_cast<size_t>(std::min(size, count))); };
    if (name == "penalties") {
      for (Entry& e : entries)
        e.logit -= *s.frequency_penalty * static_cast<double>(std::ranges::count(history, e.token));
    } else if (name == "top_n_sigma") {
      const double mean = sum([](Entry e) { return e.logit; }) / size;
      const double sigma = std::sqrt(sum([&](Entry e) { return std::pow(e.logit - mean, 2); }) / size);
      keep(sum([&](Entry e) { return e.logit >= entries[0].logit - *s.top_n_sigma * sigma; }));
    } else if (name == "top_k") {
      keep(*s.top_k);
    } else if (name == "typ_p") {
      std::ranges::stable_sort(entries, {}, [&](Entry e) { return std::abs(-std::log(e.p) - entropy); });
      keep_share(*s.typical_p);
    } else if (name == "top_p") {
      keep_share(*s.top_p);
    } else if (name == "min_p") {
      keep(std::max<double>(*s.min_keep, sum([&](Entry e) { return e.p >= *s.min_p * entries[0].p; })));
    } else if (name == "xtc") {
      const auto removed = static_cast<int>(sum([&](Entry e) { return e.p >= *s.xtc_threshold; })) - 1;
      if (removed > 0 && size - removed >= *s.min_keep) entries.erase(entries.begin(), entries.begin() + removed);
    } else if (size > 1) {
      const double doubt = std::pow(entropy / std::log(size), *s.dynatemp_exponent);
      for (Entry& e : entries) e.logit /= *s.temperature + *s.dynatemp_range * (2 * doubt - 1);
    }
  }

  Token draw() const {
    const auto score = [&](Entry e) {
      return e.logit + gumbel_noise(*s.seed, static_cast<int>(history.size()), e.token);
    };
    return std::ranges::max(entries, {}, score).token;
  }
};

TEST(HostSampler, AgreesWithTheDefinitionsInAnyOrder) {
  std::mt19937 random(1);
  const auto between = [&](float low, float high) { return std::uniform_real_distribution(low, high)(random); };
  for (int round = 0; round < 600; ++round) {
    Names order{"penalties", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"};
    std::ranges::shuffle(order, random);
    order.resize(random() % 6);
    const ResolvedSampling resolved = resolve_sampling({.temperature = between(1, 2),
                                                        .top_k = 1 + random() % 200,
                                                        .top_p = between(0, 0.99F),
                                                        .min_p = between(0.001F, 0.3F),
                                                        .frequency_penalty = between(0, 2),
                                                        .seed = round,
                                                        .typical_p = between(0, 0.99F),
                                                        .top_n_sigma = between(0.5F, 3),
                                                        .dynatemp_range = round % 2 * 0.5F,
                                                        .dynatemp_exponent = between(0.5F, 2),
                                                        .xtc_probability = 1.0F,
                                                        .xtc_threshold = between(0.01F, 0.2F),
                                                        .min_keep = random() % 4,
                                                        .samplers = order});
    const std::vector<float> logits = random_logits(random, 150);
    const std::vector<Token> history = random_history(random, 150);
    Naive naive{resolved.settings, history};
    for (Token token = 0; token < std::ssize(logits); ++token) {
      if (logits[token] > -INFINITY) naive.entries.push_back({token, logits[token]});
    }
    for (const std::string& name : order) naive.apply(name);
    ASSERT_EQ(HostSampler(resolved).pick(logits, history), naive.draw()) << round << testing::PrintToString(order);
  }
}

TEST(HostSampler, PicksWhatADeviceWould) {
  std::mt19937 random(2);
  for (int round = 0; round < 400; ++round) {
    ResolvedSampling resolved = resolve_sampling({.temperature = round % 5 * 0.5F,
                                                  .top_k = round % 3 * 20,
                                                  .top_p = round % 2 == 0 ? 1 : 0.9F,
                                                  .min_p = round % 7 * 0.01F,
                                                  .repeat_penalty = 1.3F,
                                                  .presence_penalty = 0.5F,
                                                  .seed = round});
    resolved.sampling.biases = {{3, 4}, {5, -INFINITY}};
    ASSERT_FALSE(needs_host(resolved));
    std::vector<float> logits = random_logits(random, 500);
    Sampling device = resolved.sampling;
    device.recent = random_history(random, 20);
    const Token picked = HostSampler(resolved).pick(logits, device.recent);
    ASSERT_EQ(picked, pick_token(logits, device, static_cast<int>(device.recent.size()))) << round;
  }
}

TEST(HostSampler, ExcludesTopChoicesAsOftenAsAsked) {
  HostSampler sampler(resolve_sampling({.temperature = 0.0F, .seed = 1, .xtc_probability = 0.3F}));
  int excluded = 0;
  for (std::vector<Token> history; history.size() < 1000; history.push_back(0)) {
    excluded += sampler.pick(std::vector{1.0F, 0.5F, -9.0F}, history);
  }
  EXPECT_NEAR(excluded, 300, 45);
}

// The mean surprise of what it picks is the entropy of its picks.
TEST(HostSampler, MirostatFollowsItsTarget) {
  std::vector<float> zipf(400);
  for (size_t i = 0; i < zipf.size(); ++i) zipf[i] = -1.1F * std::log1p(static_cast<float>(i));
  const auto mean_bits = [&](int mode, float tau) {
    HostSampler sampler(resolve_sampling({.temperature = 1.0F, .seed = 3, .mirostat = mode, .mirostat_tau = tau}));
    std::map<Token, double> counts;
    std::vector<Token> history;
    while (history.size() < 1500) {
      const Token token = sampler.pick(zipf, history);
      EXPECT_EQ(sampler.pick(zipf, history), token);
      sampler.accept(token);
      history.push_back(token);
      ++counts[token];
    }
    double bits = 0;
    for (const auto& [token, count] : counts) bits -= count / 1500 * std::log2(count / 1500);
    return bits;
  };
  for (const int mode : {1, 2}) {
    for (const float tau : {2.0F, 4.0F}) EXPECT_NEAR(mean_bits(mode, tau), tau, 0.2) << mode;
  }
}

TEST(Dry, AgreesWithASearchFromEveryPosition) {
  const Names pieces{"a", "b", "c", "x:y"};
  const TokenText text = [&](Token token) -> std::string_view { return pieces[token]; };
  std::mt19937 random(4);
  for (int round = 0; round < 500; ++round) {
    const SamplingSettings settings = SamplingSettings{.dry_multiplier = 0.5F,
                                                       .dry_base = 2.0F,
                                                       .dry_allowed_length = round % 3,
                                                       .dry_penalty_last_n = round % 5 == 0 ? 12 : -1,
                                                       .dry_sequence_breakers = Names{":", "cbc"}};
    const std::vector<Token> history = random_history(random, 2 + round / 3 % 3);
    const auto window = std::span(history).last(std::min<size_t>(history.size(), round % 5 == 0 ? 12 : 99));
    const int size = static_cast<int>(window.size());
    const auto breaks = [&](int i) {
      return window[i] == 3 || (i >= 2 && window[i - 2] == 2 && window[i - 1] == 1 && window[i] == 2);
    };
    std::map<Token, float> expected, found;
    for (int next = 1; next < size; ++next) {
      int length = 0;
      while (length < next && window[next - 1 - length] == window[size - 1 - length] && !breaks(size - 1 - length))
        ++length;
      if (length < round % 3 || window[next] == 3) continue;
      expected[window[next]] = std::min(expected[window[next]], -0.5F * std::exp2f(length - round % 3));
    }
    for (const auto [token, bias] : dry_biases(history, settings, text)) found[token] = bias;
    ASSERT_EQ(found, expected) << round;
  }
}

TEST(Dry, BreaksALongLoopUnlessNothingElseIsAllowed) {
  HostSampler sampler(resolve_sampling({.temperature = 0.0F, .dry_multiplier = 0.8F, .dry_penalty_last_n = -1}));
  const std::vector<Token> history(200'000, 1);
  EXPECT_EQ(sampler.pick(std::vector{0.0F, 50.0F}, history), 0);
  EXPECT_EQ(sampler.pick(std::vector{-INFINITY, 50.0F}, history), 1);
}

TEST(SamplingSettings, LeaveToDevicesWhatTheyCanDo) {
  const auto on_host = [](const SamplingSettings& settings) { return needs_host(resolve_sampling(settings)); };
  EXPECT_FALSE(on_host({}));
  EXPECT_FALSE(on_host({.samplers = Names{"dry", "Top-K", "tfs_z", "typical_p", "nucleus", "minp", "temp"}}));
  EXPECT_TRUE(on_host({.samplers = samplers_from_letters("tkpm")}));
  EXPECT_TRUE(on_host({.samplers = Names{"top_k"}}));
  EXPECT_TRUE(on_host({.typical_p = 0.9F}) && on_host({.mirostat = 2}) && on_host({.min_keep = 2}));
  for (const SamplingSettings& bad : std::vector<SamplingSettings>{
           {.dry_base = NAN}, {.dry_penalty_last_n = -2}, {.mirostat = 3}, {.samplers = Names{"top_q"}}}) {
    EXPECT_THROW(check_sampling(bad), Error);
  }
}

TEST(SamplingSettings, ComeFromTheFileAndThenFromTheBuiltInOnes) {
  Metadata metadata;
  metadata.set_number("general.sampling.xtc_threshold", 0.25);
  metadata.set_integer("general.sampling.mirostat", 2);
  metadata.set_text("general.sampling.sequence", "min_p; temperature;");
  const SamplingSettings settings = recommended_sampling(metadata).or_else(built_in_sampling());
  EXPECT_EQ(settings.xtc_threshold, 0.25F);
  EXPECT_EQ(settings.mirostat, 2);
  EXPECT_THAT(*settings.samplers, ElementsAre("min_p", "temperature"));
  for (const SamplingField& field : sampling_fields()) {
    EXPECT_TRUE(std::visit([&](auto member) { return (settings.*member).has_value(); }, field.member)) << field.name;
  }
}

}  // namespace
}  // namespace hearth
