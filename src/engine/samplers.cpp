#include "engine/samplers.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "device/noise.h"
#include "device/pick.h"
#include "engine/samplers_dry.h"

namespace hearth {
namespace {

using Places = std::vector<Token>;  // indices into Candidates::logits

// The tokens still in the running, in ascending order, so that device/pick.h ranks their places as it would them.
class Candidates {
 public:
  std::vector<float> logits;

  void reset(std::span<const float> all) {
    logits.assign(all.begin(), all.end());
    tokens_.clear();
  }

  bool whole() const { return tokens_.empty(); }
  Token token(Token place) const { return whole() ? place : tokens_[place]; }

  Token place(Token token) const {  // negative if it is out
    if (whole()) return token;
    const auto found = std::ranges::lower_bound(tokens_, token);
    return found != tokens_.end() && *found == token ? static_cast<Token>(found - tokens_.begin()) : -1;
  }

  Places best(size_t count) const { return likeliest_tokens(logits, std::min(count, logits.size())); }

  float largest() const {
    const Places first = best(1);
    return first.empty() ? -INFINITY : logits[first[0]];
  }

  void keep(Places places) {
    if (places.empty()) return;  // only where every logit is banned or no number
    if (!std::ranges::is_sorted(places)) std::ranges::sort(places);
    for (size_t i = 0; i < places.size(); ++i) {
      logits[i] = logits[places[i]];
      places[i] = token(places[i]);
    }
    logits.resize(places.size());
    tokens_ = std::move(places);
  }

  Places places_from(float floor) const {
    Places places;
    for (size_t i = 0; i < logits.size(); ++i) {
      if (logits[i] >= floor && logits[i] > -INFINITY) places.push_back(static_cast<Token>(i));
    }
    return places;
  }

  void keep_from(float floor, size_t least = 1) {
    Places places = places_from(floor);
    keep(places.size() >= least ? std::move(places) : best(least));
  }

  // Keeps the fewest candidates, taken by descending `scores`, whose probabilities add up to `share`.
  void keep_share(std::span<const float> scores, float share, size_t least) {
    const float total = log_sum_exp(logits);
    for (size_t count = 64;; count *= 16) {
      Places ranked = likeliest_tokens(scores, count);
      double sum = 0;
      size_t kept = 0;
      while (kept < ranked.size() && (sum < share || kept < least)) sum += std::exp(logits[ranked[kept++]] - total);
      if (kept == count) continue;
      ranked.resize(kept);
      return keep(std::move(ranked));
    }
  }

 private:
  std::vector<Token> tokens_;
};

struct Entropy {
  float nats = 0;
  size_t possible = 0;  // tokens that are not banned
};

Entropy entropy_of(std::span<const float> logits) {
  constexpr float kNegligible = -30;  // even 262,144 such tokens add less than 1e-6
  const float total = log_sum_exp(logits);
  double nats = 0;
  size_t possible = 0;
  for (const float logit : logits) {
    possible += logit > -INFINITY;
    if (const float log_p = logit - total; log_p > kNegligible) nats -= std::exp(log_p) * log_p;
  }
  return {static_cast<float>(nats), possible};
}

// Of the logits that are not banned. They are summed as distances from `origin`, in lanes that the compiler vectorises.
float standard_deviation(std::span<const float> logits, float origin) {
  constexpr size_t kLanes = 16;
  float counts[kLanes]{}, sums[kLanes]{}, squares[kLanes]{};
  const auto add = [&](size_t lane, float logit) {
    const float distance = (logit > -INFINITY ? logit : origin) - origin;
    counts[lane] += logit > -INFINITY ? 1.0F : 0.0F;
    sums[lane] += distance;
    squares[lane] += distance * distance;
  };
  for (; logits.size() >= kLanes; logits = logits.subspan(kLanes)) {
    for (size_t lane = 0; lane < kLanes; ++lane) add(lane, logits[lane]);
  }
  for (const float logit : logits) add(0, logit);
  const auto total = [](const float* lanes) { return std::accumulate(lanes, lanes + kLanes, 0.0); };
  const double mean = total(sums) / total(counts);
  return static_cast<float>(std::sqrt(std::max(0.0, total(squares) / total(counts) - mean * mean)));
}

// Mirostat 1 (Basu et al. 2020): fits Zipf's law to the likeliest tokens, and finds the top-k whose surprise is `mu`.
size_t mirostat_top_k(const Candidates& candidates, double mu) {
  const Places ranked = candidates.best(100);
  double products = 0, squares = 0;
  for (size_t rank = 1; rank < ranked.size(); ++rank) {
    const double step = std::log1p(1.0 / static_cast<double>(rank));
    products += step * (candidates.logits[ranked[rank - 1]] - candidates.logits[ranked[rank]]);
    squares += step * step;
  }
  const double exponent = products / squares, excess = exponent - 1;
  const auto size = static_cast<double>(candidates.logits.size());
  const double k = std::pow(excess * std::exp2(mu) / (1 - std::pow(size, -excess)), 1 / exponent);
  return k >= 1 ? static_cast<size_t>(std::min(k, size)) : 1;
}

}  // namespace

class HostSampler::Chain {
 public:
  Chain(ResolvedSampling resolved, TokenText text)
      : resolved_(std::move(resolved)),
        text_(std::move(text)),
        min_keep_(std::max(*settings_.min_keep, 1)),
        mu_(2 * *settings_.mirostat_tau) {}

  Token pick(std::span<const float> logits, std::span<const Token> history) {
    history_ = history;
    candidates_.reset(logits);
    add_biases(resolved_.sampling.biases);
    if (*settings_.mirostat != 0) return pick_by_mirostat();
    for (const Sampler sampler : resolved_.chain) apply(sampler);
    return candidates_.token(draw());
  }

  std::vector<float> last_logits(size_t vocabulary) const {
    std::vector<float> all(vocabulary, -INFINITY);
    for (Token place = 0; place < std::ssize(candidates_.logits); ++place) {
      all[candidates_.token(place)] = candidates_.logits[place];
    }
    return all;
  }

  void accept(Token token) {
    if (last_pick_ == token) mu_ -= *settings_.mirostat_eta * (last_surprise_ - *settings_.mirostat_tau);
    last_pick_.reset();
  }

 private:
  int position() const { return static_cast<int>(history_.size()); }

  void apply(Sampler sampler) {
    switch (sampler) {
      case Sampler::penalties:
        return penalise();
      case Sampler::dry:
        return add_biases(dry_biases(history_, settings_, text_));
      case Sampler::top_n_sigma: {
        const float top = candidates_.largest();
        return candidates_.keep_from(top - *settings_.top_n_sigma * standard_deviation(candidates_.logits, top));
      }
      case Sampler::top_k:
        return candidates_.keep(candidates_.best(*settings_.top_k));
      case Sampler::typical:
        return keep_typical();
      case Sampler::top_p:
        return candidates_.keep_share(candidates_.logits, *settings_.top_p, min_keep_);
      case Sampler::min_p:
        return candidates_.keep_from(candidates_.largest() + std::log(*settings_.min_p), min_keep_);
      case Sampler::xtc:
        return exclude_top_choices();
      case Sampler::temperature:
        return temper(*settings_.dynatemp_range > 0 ? dynamic_temperature() : *settings_.temperature);
    }
  }

  void add_biases(std::vector<LogitBias> biases) {
    for (LogitBias& bias : biases) bias.token = candidates_.place(bias.token);
    apply_biases_and_penalties(candidates_.logits, {.biases = std::move(biases)});
  }

  void penalise() {
    Sampling penalties{.repeat_penalty = *settings_.repeat_penalty,
                       .presence_penalty = *settings_.presence_penalty,
                       .frequency_penalty = *settings_.frequency_penalty};
    for (const Token token : history_.last(std::min(position(), resolved_.penalty_window))) {
      penalties.recent.push_back(candidates_.place(token));
    }
    apply_biases_and_penalties(candidates_.logits, penalties);
  }

  // Meister et al. 2022: the tokens whose surprise is nearest to the entropy.
  void keep_typical() {
    const float typical_logit = log_sum_exp(candidates_.logits) - entropy_of(candidates_.logits).nats;
    std::vector<float> nearness = candidates_.logits;
    for (float& logit : nearness) logit = -std::abs(logit - typical_logit);
    candidates_.keep_share(nearness, *settings_.typical_p, min_keep_);
  }

  // Of the tokens at or above the threshold, only the least likely stays.
  void exclude_top_choices() {
    constexpr Token kCoin = -1;  // no token's noise
    if (uniform_noise(resolved_.sampling.seed, position(), kCoin) > *settings_.xtc_probability) return;
    const float floor = log_sum_exp(candidates_.logits) + std::log(*settings_.xtc_threshold);
    const size_t above = candidates_.places_from(floor).size();
    if (above < 2 || candidates_.best(above - 1 + min_keep_).size() < above - 1 + min_keep_) return;
    for (const Token place : candidates_.best(above - 1)) candidates_.logits[place] = -INFINITY;
  }

  float dynamic_temperature() const {
    const auto [nats, possible] = entropy_of(candidates_.logits);
    if (possible < 2) return 1;
    const float doubt = std::clamp(nats / std::log(static_cast<float>(possible)), 0.0F, 1.0F);
    const float lowest = std::max(0.0F, *settings_.temperature - *settings_.dynatemp_range);
    const float highest = *settings_.temperature + *settings_.dynatemp_range;
    return lowest + (highest - lowest) * std::pow(doubt, *settings_.dynatemp_exponent);
  }

  void temper(float temperature) {
    if (temperature < kLeastTemperature) return candidates_.keep(candidates_.best(1));
    for (float& logit : candidates_.logits) logit /= temperature;
  }

  Token draw() {
    const uint64_t seed = resolved_.sampling.seed;
    if (candidates_.whole()) return pick_token(candidates_.logits, {.seed = seed, .temperature = 1}, position());
    std::vector<float> scores = candidates_.logits;
    for (Token place = 0; place < std::ssize(scores); ++place) {
      scores[place] += gumbel_noise(seed, position(), candidates_.token(place));
    }
    return static_cast<Token>(std::ranges::max_element(scores) - scores.begin());
  }

  // As in llama.cpp, it takes the place of every sampler but the plain temperature.
  Token pick_by_mirostat() {
    constexpr float kNatsInBit = std::numbers::ln2_v<float>;
    temper(*settings_.temperature);
    if (*settings_.mirostat == 1) {
      candidates_.keep(candidates_.best(mirostat_top_k(candidates_, mu_)));
    } else {
      candidates_.keep_from(log_sum_exp(candidates_.logits) - mu_ * kNatsInBit);
    }
    const Token place = draw();
    last_surprise_ = (log_sum_exp(candidates_.logits) - candidates_.logits[place]) / kNatsInBit;
    last_pick_ = candidates_.token(place);
    return *last_pick_;
  }

  const ResolvedSampling resolved_;
  const SamplingSettings& settings_ = resolved_.settings;
  const TokenText text_;
  const size_t min_keep_;
  float mu_;  // Mirostat's bound on a token's surprise, in bits

  // Of the latest pick.
  std::span<const Token> history_;
  Candidates candidates_;
  std::optional<Token> last_pick_;
  float last_surprise_ = 0;
};

HostSampler::HostSampler(ResolvedSampling resolved, TokenText text)
    : chain_(std::make_unique<Chain>(std::move(resolved), std::move(text))) {}

HostSampler::~HostSampler() = default;

Token HostSampler::pick(std::span<const float> logits, std::span<const Token> history) {
  return chain_->pick(logits, history);
}

std::vector<float> HostSampler::last_logits(size_t vocabulary) const { return chain_->last_logits(vocabulary); }

void HostSampler::accept(Token token) { chain_->accept(token); }

}  // namespace hearth
