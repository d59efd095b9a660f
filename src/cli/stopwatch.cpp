#include "cli/stopwatch.h"

#include <chrono>

namespace hearth {

int Stopwatch::go_to(int depth) {
  add_random_tokens(past_, depth);
  past_.resize(depth);
  return depth - restore_depth();
}

double Stopwatch::time(BenchTest test) {
  restore_depth();
  std::vector<Token> tokens = past_;
  add_random_tokens(tokens, past_.size() + test.prompt + test.generated);
  const auto start = std::chrono::steady_clock::now();
  feed(std::span(tokens).first(past_.size() + test.prompt), true);
  for (const Token token : std::span(tokens).last(test.generated)) {
    if (!stepper_.has_room()) stepper_.collect();
    stepper_.submit(with_output(stepper_.next_token(token)));
  }
  stepper_.drain();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

Span Stopwatch::with_output(Span span) const {
  span.outputs = 1;
  span.return_logits = shape_.embedding != 0;
  if (shape_.embedding == 0) span.sampling.emplace();
  return span;
}

void Stopwatch::add_random_tokens(std::vector<Token>& tokens, size_t total) {
  std::uniform_int_distribution<Token> any(0, shape_.vocabulary - 1);
  while (tokens.size() < total) tokens.push_back(any(random_));
}

void Stopwatch::feed(std::span<const Token> prompt, bool wants_output) {
  while (stepper_.cache().length() < std::ssize(prompt)) {
    Span span = stepper_.next_piece(prompt);
    stepper_.submit(wants_output && stepper_.cache().length() == std::ssize(prompt) ? with_output(span) : span);
  }
}

// Returns the number of tokens that the cache still held.
int Stopwatch::restore_depth() {
  const auto aligned = std::span(past_).first(past_.size() - past_.size() % shape_.prompt_alignment);
  const int held = stepper_.cache().resume(aligned);
  feed(aligned, false);
  if (!aligned.empty()) stepper_.cache().checkpoint(stepper_.cache().length());
  feed(past_, false);
  stepper_.drain();
  return held;
}

}  // namespace hearth
