#pragma once

#include <span>
#include <vector>

#include "base/token.h"

namespace hearth {

// Finds where a growing sequence last looked as its end does now. What followed there is a guess at what follows here.
class SuffixMatcher {
 public:
  // `tokens` begins with those of the last call. Takes constant time for each new token.
  void update(std::span<const Token> tokens);

  int length() const { return length_; }  // of the match; 0: none

  // Needs a match. One that reaches the end of `tokens` repeats.
  std::vector<Token> guess(std::span<const Token> tokens, int count) const;

 private:
  void search(std::span<const Token> tokens);

  std::vector<int> latest_;   // by the hash of two tokens: the position after their latest occurrence, or 0
  std::vector<int> earlier_;  // by such a position: the one before it with the same hash
  int follower_ = 0;          // the position after the match
  int length_ = 0;
};

}  // namespace hearth
