#pragma once

#include <span>

#include "engine/sequence_cache.h"

namespace hearth {

// Feeds one sequence to a runner, and keeps it as far ahead of the host as is useful. For measuring; requests go
// through the engine.
class Stepper {
 public:
  explicit Stepper(Runner& runner);

  SequenceCache& cache() { return cache_; }
  int outstanding() const { return outstanding_; }
  bool has_room() const { return outstanding_ < (runner_.shape().asynchronous ? 2 : 1); }

  // The most prompt tokens in one step.
  int piece_tokens() const { return piece_tokens_; }

  // The next piece of `prompt`, of which the cache holds the start. Makes room for submitting it.
  Span next_piece(std::span<const Token> prompt);

  // A span of one generated token.
  Span next_token(Token token) { return cache_.append({&token, 1}, Role::generated); }

  void submit(Span span);
  SpanResult collect();  // of the oldest outstanding step
  SpanResult drain();    // collects them all, and returns the last

 private:
  Runner& runner_;
  PrefixTree tree_;
  SequenceCache cache_;
  int piece_tokens_;
  int outstanding_ = 0;
};

}  // namespace hearth
