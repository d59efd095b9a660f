#pragma once

#include <array>
#include <span>
#include <vector>

#include "engine/engine_settings.h"
#include "engine/step_costs.h"
#include "engine/suffix_matcher.h"

namespace hearth {

// The guesses that a request could make in the next step.
struct Offer {
  bool from_model = false;
  std::vector<double> chances;  // that each is kept, which needs all before it to be
  int least = 0;                // made whether they pay or not
};

// How many guesses of each offer give most tokens a second, with `room` for all together.
std::vector<int> share_room(std::span<const Offer> offers, int room, const StepCosts& costs);

// Keeps score of one request's drafters.
class Guesser {
 public:
  Guesser(const DraftPolicy& policy, bool has_model);

  // Takes the prompt, and then the same with each new token.
  void update(std::span<const Token> tokens);

  void start_again(std::span<const Token> tokens);  // after any other change to them

  // The better drafter's offer of at most `most` guesses.
  Offer offer(int most) const;

  std::vector<Token> matched(std::span<const Token> tokens, int count) const { return matcher_.guess(tokens, count); }

  void record_model(int guesses, int kept);

 private:
  // A rate that forgets, and returns to a prior as it does.
  class Rate {
   public:
    Rate(double prior, double weight) : prior_(prior), weight_(weight) {}

    double value() const { return (hits_ + prior_ * weight_) / (tries_ + weight_); }
    void fade(double share);
    void record(bool hit);

   private:
    double prior_, weight_;
    double hits_ = 0, tries_ = 0;
  };

  static size_t class_of(int match_length);

  DraftPolicy policy_;
  bool has_model_;
  SuffixMatcher matcher_;
  // That the next token continues a match of 2, 3, 4 to 7, 8 to 15 ... 64 or more. Each token tests this for nothing.
  std::array<Rate, 7> match_rates_{{{0.2, 4}, {0.3, 4}, {0.5, 4}, {0.8, 8}, {0.93, 16}, {0.97, 32}, {0.985, 64}}};
  std::array<Rate, 2> model_rates_{{{0.75, 3}, {0.7, 3}}};  // the first guess, and later ones
};

}  // namespace hearth
