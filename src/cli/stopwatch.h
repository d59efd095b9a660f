#pragma once

#include <random>

#include "engine/stepper.h"
#include "options/flags/bench.h"

namespace hearth {

// Times tests on top of cached tokens. All tokens are random, so experts are chosen as for real text.
class Stopwatch {
 public:
  explicit Stopwatch(Runner& runner) : shape_(runner.shape()), stepper_(runner) {}

  // Every depth's tokens begin with those of the shallower ones. Returns how many were not cached yet.
  int go_to(int depth);

  double time(BenchTest test);  // seconds

 private:
  Span with_output(Span span) const;
  void add_random_tokens(std::vector<Token>& tokens, size_t total);
  void feed(std::span<const Token> prompt, bool wants_output);
  int restore_depth();

  RunnerShape shape_;
  Stepper stepper_;
  std::mt19937 random_;
  std::vector<Token> past_;
};

}  // namespace hearth
