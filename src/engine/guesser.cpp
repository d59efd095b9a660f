#include "engine/guesser.h"

#include <algorithm>
#include <bit>

namespace hearth {
namespace {

constexpr int kDeepestModelDraft = 7;  // unless the user asks for more
constexpr double kLeastChance = 0.03;
// Every copy ends, and then a deep draft is lost whole. Its steps must be cheaper by more than their timing wavers.
constexpr double kMostChance = 0.995;
constexpr double kLeastGain = 1.03;  // over not guessing, as the estimates are rough

}  // namespace

// Takes the likeliest guess that is left, again and again, and keeps the best total that it met on the way.
std::vector<int> share_room(std::span<const Offer> offers, int room, const StepCosts& costs) {
  std::vector<int> counts(offers.size()), best = counts;
  int tokens = static_cast<int>(offers.size());
  int draft_steps = 0;
  double expected = tokens;
  double best_rate = kLeastGain * expected / costs.of(tokens);
  for (; room > 0; --room) {
    size_t next = offers.size();
    double likeliest = 0;
    for (size_t i = 0; i < offers.size(); ++i) {
      if (counts[i] == std::ssize(offers[i].chances)) continue;
      const double chance = offers[i].chances[counts[i]] + (counts[i] < offers[i].least ? 1 : 0);
      if (chance <= likeliest) continue;
      next = i;
      likeliest = chance;
    }
    if (next == offers.size()) break;
    expected += offers[next].chances[counts[next]++];
    if (offers[next].from_model) draft_steps = std::max(draft_steps, counts[next]);
    const double rate = expected / (costs.of(++tokens) + draft_steps * costs.of_draft());
    if (rate > best_rate || counts[next] <= offers[next].least) {
      best = counts;
      best_rate = rate;
    }
  }
  return best;
}

Guesser::Guesser(const DraftPolicy& policy, bool has_model) : policy_(policy), has_model_(has_model) {}

size_t Guesser::class_of(int match_length) {
  return match_length < 4 ? match_length - 2
                          : std::min<size_t>(std::bit_width(static_cast<unsigned>(match_length)) - 1, 6);
}

void Guesser::update(std::span<const Token> tokens) {
  for (Rate& rate : model_rates_) rate.fade(0.99);  // so that a drafter which has failed is tried again
  if (!policy_.match_suffixes) return;
  if (matcher_.length() > 0) {
    match_rates_[class_of(matcher_.length())].record(matcher_.guess(tokens, 1)[0] == tokens.back());
  }
  matcher_.update(tokens);
}

void Guesser::start_again(std::span<const Token> tokens) {
  matcher_ = {};
  update(tokens);
}

Offer Guesser::offer(int most) const {
  most = std::min(most, policy_.most.value_or(most));
  const int length = matcher_.length();
  const double by_match = length > 0 ? match_rates_[class_of(length)].value() : 0;
  Offer offer{.from_model = has_model_ && (length < 8 || by_match < model_rates_[0].value())};
  if (!offer.from_model && length == 0) return offer;
  if (offer.from_model && !policy_.most) most = std::min(most, kDeepestModelDraft);
  if (policy_.insist) offer.least = std::max(offer.from_model ? policy_.most.value_or(1) : 1, policy_.least);
  double chance = 1;
  for (int i = 0; i < most; ++i) {
    const Rate& rate = offer.from_model ? model_rates_[i == 0 ? 0 : 1] : match_rates_[class_of(length + i)];
    chance *= std::min(rate.value(), kMostChance);
    if (chance < kLeastChance && i >= offer.least) break;
    offer.chances.push_back(chance);
  }
  return offer;
}

void Guesser::record_model(int guesses, int kept) {
  for (int i = 0; i < std::min(kept + 1, guesses); ++i) model_rates_[i == 0 ? 0 : 1].record(i < kept);
}

void Guesser::Rate::fade(double share) {
  hits_ *= share;
  tries_ *= share;
}

void Guesser::Rate::record(bool hit) {
  fade(1 - 1 / (8 * weight_));
  hits_ += hit ? 1 : 0;
  ++tries_;
}

}  // namespace hearth
