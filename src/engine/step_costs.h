#pragma once

#include <array>
#include <cstddef>

namespace hearth {

// How long steps have lately taken on this machine, at this depth and under this load.
class StepCosts {
 public:
  StepCosts();

  // Seconds for a step of generated tokens, guesses included, and for one of the drafter.
  double of(int tokens) const;
  double of_draft() const { return draft_share_ * seconds_[0]; }

  // How many prompt tokens can join a step with no long pause for the answers that are being generated.
  int prompt_beside_streams() const { return prompt_beside_streams_; }

  void record(int tokens, double seconds);
  void record_draft(double seconds);
  void record_prompt(int prompt_tokens, int generated_tokens, double seconds);

 private:
  static constexpr std::array kKnots{1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128};

  struct Place {
    size_t knot;
    double share;  // of the way to the next
  };
  static Place place_of(int tokens);

  std::array<double, kKnots.size()> seconds_{};  // at the knots; straight lines join them
  size_t highest_measured_ = 0;
  int last_tokens_ = 0;
  double draft_share_ = 0.15;
  int prompt_beside_streams_ = 32;
};

}  // namespace hearth
