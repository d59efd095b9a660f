#include "engine/step_costs.h"

#include <algorithm>
#include <cmath>

namespace hearth {
namespace {

constexpr double kFirstStep = 0.01;
constexpr double kFirstTokenShare = 0.12;  // what one more token adds to a step, until that is measured
constexpr double kPause = 0.2;
constexpr int kLeastPromptTokens = 8;

// Moves an estimate part of the way to a measurement. A hiccup of the machine only ever adds time.
double correction(double measured, double estimate) {
  return std::pow(std::clamp(measured / estimate, 0.25, 1.5), 0.4);
}

}  // namespace

StepCosts::StepCosts() {
  for (size_t i = 0; i < kKnots.size(); ++i) seconds_[i] = kFirstStep * (1 + kFirstTokenShare * (kKnots[i] - 1));
}

StepCosts::Place StepCosts::place_of(int tokens) {
  const size_t knot = std::upper_bound(kKnots.begin() + 1, kKnots.end() - 1, tokens) - kKnots.begin() - 1;
  return {knot, static_cast<double>(tokens - kKnots[knot]) / (kKnots[knot + 1] - kKnots[knot])};
}

double StepCosts::of(int tokens) const {
  const auto [knot, share] = place_of(tokens);
  return std::lerp(seconds_[knot], seconds_[knot + 1], share);
}

// A change between two steps of one size is the machine's or the context's, and moves the whole curve. Otherwise it
// moves the nearest knots, and with them those above that have never been measured.
void StepCosts::record(int tokens, double seconds) {
  seconds = std::max(seconds, 1e-9);
  const double factor = last_tokens_ == 0 ? seconds / of(tokens) : correction(seconds, of(tokens));
  const auto [knot, share] = place_of(tokens);
  const size_t upper = share > 0 ? knot + 1 : knot;
  highest_measured_ = std::max(highest_measured_, upper);
  const bool moves_all = last_tokens_ == 0 || last_tokens_ == tokens;
  for (size_t i = 0; i < kKnots.size(); ++i) {
    if (moves_all || (i >= knot && (i <= upper || upper == highest_measured_))) seconds_[i] *= factor;
  }
  for (size_t i = knot; i-- > 0;) seconds_[i] = std::min(seconds_[i], seconds_[i + 1]);
  for (size_t i = upper + 1; i < kKnots.size(); ++i) seconds_[i] = std::max(seconds_[i], seconds_[i - 1]);
  last_tokens_ = tokens;
}

void StepCosts::record_draft(double seconds) { draft_share_ *= correction(seconds, of_draft()); }

// Where generation alone takes that long, the prompt gets as much time as it does.
void StepCosts::record_prompt(int prompt_tokens, int generated_tokens, double seconds) {
  const double pause = std::max(kPause, 2 * of(std::max(generated_tokens, 1)));
  if (seconds < pause && prompt_tokens < prompt_beside_streams_) return;
  const double fitting = std::min(prompt_tokens * pause / std::max(seconds, 1e-9), 4.0 * prompt_tokens);
  prompt_beside_streams_ = std::max(static_cast<int>(fitting), kLeastPromptTokens);
}

}  // namespace hearth
