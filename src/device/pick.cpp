#include "device/pick.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "device/noise.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/pick.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr Token kBlock = 16;

// The first index from `i` on whose logit is above `floor`, or `count`.
size_t find_above(const float* logits, size_t count, size_t i, float floor) {
  const hn::ScalableTag<float> d;
  const size_t lanes = hn::Lanes(d);
  const auto above = [&](size_t at) HWY_ATTR { return hn::Gt(hn::LoadU(d, logits + at), hn::Set(d, floor)); };
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    const auto any = hn::Or(hn::Or(above(i), above(i + lanes)), hn::Or(above(i + 2 * lanes), above(i + 3 * lanes)));
    if (hn::AllFalse(d, any)) continue;
    while (hn::AllFalse(d, above(i))) i += lanes;
    return i + hn::FindKnownFirstTrue(d, above(i));
  }
  while (i < count && !(logits[i] > floor)) ++i;
  return i;
}

// Whether any of kBlock tokens may score above `to_beat`. For a uniform u the noise is at most -ln(1 - u), and a
// float's bits, read as an integer, never overstate its logarithm.
bool may_beat(const float* logits, Token first, const Sampling& sampling, int position, float to_beat) {
  alignas(64) float rests[kBlock];
  for (Token i = 0; i < kBlock; ++i) rests[i] = 1 - uniform_noise(sampling.seed, position, first + i);
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> integers;
  auto best = hn::Set(d, to_beat);
  for (size_t i = 0; i < kBlock; i += hn::Lanes(d)) {
    const auto below_one = hn::Sub(hn::BitCast(integers, hn::Set(d, 1)), hn::BitCast(integers, hn::Load(d, rests + i)));
    const auto noise = hn::Mul(hn::ConvertTo(d, below_one), hn::Set(d, 0.693147181F * 0x1p-23F));
    const auto score = hn::MulAdd(hn::LoadU(d, logits + first + i), hn::Set(d, 1 / sampling.temperature), noise);
    best = hn::IfThenElse(hn::Gt(score, best), score, best);
  }
  return hn::ReduceMax(d, best) > to_beat;
}

// The sum of e^(logit - largest) for logits above `floor`, within 4e-6 of itself. That needs fewer instructions than
// exp-inl.h's exponential.
double total_weight(const float* logits, size_t count, float largest, float floor) {
  floor = std::max(floor, std::nextafter(largest - 80, floor));
  const hn::ScalableTag<float> d;
  using Floats = hn::Vec<decltype(d)>;
  const size_t lanes = hn::Lanes(d);
  const auto add = [&](size_t at, Floats sum) HWY_ATTR {
    const Floats logit = hn::LoadU(d, logits + at);
    const Floats x =
        hn::IfThenElse(hn::Gt(logit, hn::Set(d, floor)), hn::Sub(logit, hn::Set(d, largest)), hn::Set(d, -80.0F));
    const Floats log2e = hn::Set(d, 1.44269504F);
    const Floats rounder = hn::Set(d, 0x1.8p23F + 127);  // adding it leaves a power of two's exponent in the low bits
    const Floats shifted = hn::MulAdd(x, log2e, rounder);
    const Floats rest = hn::MulSub(x, log2e, hn::Sub(shifted, rounder));
    Floats series = hn::MulAdd(rest, hn::Set(d, 0.00958287125F), hn::Set(d, 0.0559065012F));  // fitted to 2^rest
    series = hn::MulAdd(hn::MulAdd(series, rest, hn::Set(d, 0.240240988F)), rest, hn::Set(d, 0.693124185F));
    const auto power = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<decltype(d)>(), shifted));
    return hn::MulAdd(hn::MulAdd(series, rest, hn::Set(d, 1)), hn::BitCast(d, power), sum);
  };
  double total = 0;
  size_t i = 0;
  while (i + 64 * lanes <= count) {
    Floats left = hn::Zero(d);
    Floats right = left;
    for (int n = 0; n < 32; ++n, i += 2 * lanes) {
      left = add(i, left);
      right = add(i + lanes, right);
    }
    total += hn::ReduceSum(d, hn::Add(left, right));
  }
  for (; i < count; ++i) total += logits[i] > floor ? std::exp(logits[i] - largest) : 0;
  return total;
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth {

HWY_EXPORT(find_above);
HWY_EXPORT(may_beat);
HWY_EXPORT(total_weight);

namespace {

constexpr float kBanned = -std::numeric_limits<float>::infinity();

struct Candidate {
  float logit;
  Token token;
};

constexpr auto kRanksBefore = [](const Candidate& a, const Candidate& b) {
  return a.logit != b.logit ? a.logit > b.logit : a.token < b.token;
};

// The best `count` tokens, best first, in one pass.
std::vector<Candidate> best_tokens(std::span<const float> logits, size_t count) {
  std::vector<Candidate> best;
  float floor = kBanned;
  const auto trim = [&] {
    std::ranges::nth_element(best, best.begin() + static_cast<ptrdiff_t>(count) - 1, kRanksBefore);
    best.resize(count);
    floor = best.back().logit;
  };
  const auto find = HWY_DYNAMIC_POINTER(find_above);
  for (size_t i = 0; (i = find(logits.data(), logits.size(), i, floor)) < logits.size(); ++i) {
    best.push_back({logits[i], static_cast<Token>(i)});
    if (best.size() == 2 * count) trim();
  }
  if (best.size() > count) trim();
  std::ranges::sort(best, kRanksBefore);
  return best;
}

// Keeps the shortest prefix whose weights, relative to the first, add up to `wanted`. False if all of them fall short.
bool keep_weight(std::vector<Candidate>& ranked, double wanted) {
  double sum = 0;
  for (size_t i = 0; i < ranked.size(); ++i) {
    sum += std::exp(ranked[i].logit - ranked[0].logit);
    if (sum < wanted) continue;
    ranked.resize(i + 1);
    return true;
  }
  return false;
}

double weight_above(std::span<const float> logits, float largest, float floor = kBanned) {
  return HWY_DYNAMIC_DISPATCH(total_weight)(logits.data(), logits.size(), largest, floor);
}

// The largest logit / temperature + noise among the tokens offered, the lower token among equals.
class Draw {
 public:
  Draw(const Sampling& sampling, int position, Candidate favourite) : sampling_(sampling), position_(position) {
    lead({score(favourite), favourite.token});
  }

  void offer(Candidate candidate) {
    const Candidate scored{score(candidate), candidate.token};
    if (kRanksBefore(scored, leader_)) lead(scored);
  }

  // Offers the tokens above `floor` that rank before `bound`, but for those that cannot win.
  void offer_between(std::span<const float> logits, float floor, Candidate bound = {kBanned, 0}) {
    constexpr float kMostNoise = 16.7F;
    constexpr size_t kBlock = HWY_STATIC_DISPATCH(kBlock);
    const auto find = HWY_DYNAMIC_POINTER(find_above);
    const auto may_win = HWY_DYNAMIC_POINTER(may_beat);
    floor = std::max(floor, std::nextafter(bound.logit, kBanned));
    for (size_t i = 0; i < logits.size();) {
      floor = std::max(floor, (to_beat_ - kMostNoise) * sampling_.temperature);
      i = find(logits.data(), logits.size(), i, floor);
      const size_t end = std::min(i + kBlock, logits.size());
      if (end - i == kBlock && !may_win(logits.data(), static_cast<Token>(i), sampling_, position_, to_beat_)) i = end;
      for (; i < end; ++i) {
        const Candidate candidate{logits[i], static_cast<Token>(i)};
        if (candidate.logit > floor && kRanksBefore(candidate, bound)) offer(candidate);
      }
    }
  }

  Token winner() const { return leader_.token; }

 private:
  float score(Candidate candidate) const {
    return candidate.logit / sampling_.temperature + gumbel_noise(sampling_.seed, position_, candidate.token);
  }

  void lead(Candidate scored) {
    leader_ = scored;
    to_beat_ = scored.logit - 0.01F - 1e-5F * std::abs(scored.logit);  // a margin for rounding
  }

  const Sampling& sampling_;
  int position_;
  Candidate leader_{};
  float to_beat_ = 0;
};

// Top-p without ranking a wide nucleus. The winner among more tokens also wins in the nucleus if it lies there, and
// otherwise bounds it. That takes about 1 - ln(top_p) draws.
Token draw_in_nucleus(std::span<const float> logits, const Draw& fresh, Candidate favourite, float floor,
                      double wanted) {
  for (Candidate bound{kBanned, 0};;) {
    Draw draw = fresh;
    draw.offer_between(logits, floor, bound);
    const Token token = draw.winner();
    bound = {logits[token], token};
    const double before = weight_above(logits.first(token), favourite.logit, std::nextafter(bound.logit, kBanned)) +
                          weight_above(logits.subspan(token), favourite.logit, bound.logit);
    if (before < wanted || token == favourite.token) return token;
  }
}

constexpr size_t kNarrowNucleus = 32;

}  // namespace

void apply_biases_and_penalties(std::span<float> logits, const Sampling& sampling) {
  const auto known = [&](Token token) { return static_cast<size_t>(token) < logits.size(); };
  for (const LogitBias& bias : sampling.biases) {
    if (known(bias.token)) logits[bias.token] += bias.bias;
  }
  if (sampling.repeat_penalty == 1 && sampling.presence_penalty == 0 && sampling.frequency_penalty == 0) return;
  std::vector<Token> recent = sampling.recent;
  std::ranges::sort(recent);
  for (auto first = recent.begin(), end = first; first != recent.end(); first = end) {
    end = std::find_if(first, recent.end(), [&](Token token) { return token != *first; });
    if (!known(*first)) continue;
    float& logit = logits[*first];
    logit = logit > 0 ? logit / sampling.repeat_penalty : logit * sampling.repeat_penalty;
    logit -= static_cast<float>(end - first) * sampling.frequency_penalty + sampling.presence_penalty;
  }
}

std::vector<Token> likeliest_tokens(std::span<const float> logits, size_t count) {
  std::vector<Token> tokens;
  if (count == 0) return tokens;
  for (const Candidate& candidate : best_tokens(logits, count)) tokens.push_back(candidate.token);
  return tokens;
}

float log_sum_exp(std::span<const float> logits) {
  const std::vector<Candidate> best = best_tokens(logits, 1);
  if (best.empty()) return kBanned;
  return best[0].logit + static_cast<float>(std::log(weight_above(logits, best[0].logit)));
}

Token pick_token(std::span<float> logits, const Sampling& sampling, int position) {
  apply_biases_and_penalties(logits, sampling);
  const bool greedy = !(sampling.temperature > 0);
  const bool has_top_k = !greedy && sampling.top_k > 0 && sampling.top_k < std::ssize(logits);
  const bool has_top_p = !greedy && sampling.top_p < 1;
  std::vector<Candidate> ranked = best_tokens(logits, has_top_k ? sampling.top_k : has_top_p ? kNarrowNucleus : 1);
  if (ranked.empty()) return 0;
  const Candidate favourite = ranked.front();
  if (greedy || !std::isfinite(favourite.logit / sampling.temperature)) return favourite.token;

  const float min_p_floor =
      sampling.min_p > 0 ? std::nextafter(favourite.logit + std::log(sampling.min_p), kBanned) : kBanned;
  Draw draw(sampling, position, favourite);
  if (!has_top_k && !has_top_p) {
    draw.offer_between(logits, min_p_floor);
    return draw.winner();
  }
  if (!has_top_k) {
    const double wanted = sampling.top_p * weight_above(logits, favourite.logit);
    if (!keep_weight(ranked, wanted)) return draw_in_nucleus(logits, draw, favourite, min_p_floor, wanted);
  } else if (has_top_p) {
    double total = 0;
    for (const Candidate& candidate : ranked) total += std::exp(candidate.logit - favourite.logit);
    keep_weight(ranked, sampling.top_p * total);
  }
  for (const Candidate& candidate : ranked) {
    if (candidate.logit > min_p_floor) draw.offer(candidate);
  }
  return draw.winner();
}

}  // namespace hearth
#endif
