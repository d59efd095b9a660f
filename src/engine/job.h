#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>

#include "engine/engine.h"

namespace hearth {

// A checked request, and the channel from the engine's thread to the caller.
class Job {
 public:
  // Throws what Engine::start() documents.
  Job(TokenRequest request, const SamplingSettings& defaults, const RunnerShape& shape, bool shifts);

  const TokenRequest& request() const { return request_; }
  const ResolvedSampling& sampling() const { return sampling_; }  // biases included
  const SamplingSettings& settings() const { return settings_; }  // in force
  int token_limit() const { return token_limit_; }

  // The engine's side.
  void begin(int cached_tokens, int slot);
  void report_progress(int processed_tokens);
  void end_prompt(std::vector<float> embedding);
  void count_guesses(int made, int right);
  void put(GeneratedToken token);  // ends the answer if this is its last token
  void abort(std::exception_ptr error);
  bool wants_tokens() const;

  // The caller's side, as Generation describes it.
  std::optional<GeneratedToken> take();
  bool wait_for(std::chrono::milliseconds patience);
  void cancel();
  GenerationStats stats() const;
  std::vector<float> embedding() const;

 private:
  using Clock = std::chrono::steady_clock;

  struct TimedToken {
    GeneratedToken token;
    double seconds;  // since the prompt ended
  };

  double seconds_in_phase() const { return std::chrono::duration<double>(Clock::now() - phase_start_).count(); }
  bool ended() const { return ending_ != Ending::running || error_; }
  bool ready() const { return !untaken_.empty() || ended(); }
  Ending ending_at_limit() const;

  TokenRequest request_;
  SamplingSettings settings_;
  ResolvedSampling sampling_;
  int token_limit_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<TimedToken> untaken_;
  int tokens_made_ = 0;
  Ending ending_ = Ending::running;  // the caller sees it once it has taken every token
  std::exception_ptr error_;
  Clock::time_point phase_start_;
  GenerationStats stats_;
  std::vector<float> embedding_;
};

}  // namespace hearth
