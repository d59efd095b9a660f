#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "base/error.h"
#include "engine/sampling_settings.h"
#include "model/runner.h"

namespace hearth {

struct TokenRequest {
  std::vector<Token> prompt;       // at least one token
  SamplingSettings sampling;       // what is unset falls to the engine's defaults
  std::vector<LogitBias> biases;   // those for one token add up
  std::vector<Token> stop_tokens;  // any of them ends the answer, as its last token
  int max_tokens = -1;             // -1: until the context is full. 0 only fills the cache.
  // If set, each token comes with its log-probability and with this many of the likeliest tokens.
  std::optional<int> top_logprobs;
  bool cache_prompt = true;  // whether an earlier request's work may be reused; the answer is the same either way
  // Lengths of prefixes that later prompts are likely to share, such as the ends of the system message and of the last
  // message. A model that cannot rewind keeps its state there. If empty, it does so just short of the prompt's end.
  std::vector<int> checkpoints;
};

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

// Log-probabilities are the model's own: before biases, penalties and temperature.
struct GeneratedToken {
  Token token = 0;
  float logprob = 0;
  std::vector<TokenLogprob> top;  // likeliest first
};

enum class Ending : uint8_t { running, stop_token, max_tokens, context_full, cancelled };

struct GenerationStats {
  Ending ending = Ending::running;
  uint64_t seed = 0;              // the one in force
  int prompt_tokens = 0;          // cached ones included
  int cached_tokens = 0;          // of the prompt
  int generated_tokens = 0;       // those that next() has handed out, a stop token included
  double prompt_seconds = 0;      // from leaving the queue to the first token
  double generation_seconds = 0;  // from the first token to the last one handed out
};

class ContextOverflow : public Error {
 public:
  ContextOverflow(int prompt_tokens, int context);

  int prompt_tokens, context;
};

class QueueFull : public Error {
 public:
  using Error::Error;
};

class Job;

// The answer to one request, as it is made. Any thread may call it. Destroying it cancels the request.
class Generation {
 public:
  explicit Generation(std::shared_ptr<Job> job);
  Generation(Generation&&) noexcept = default;
  Generation& operator=(Generation&&) = delete;
  ~Generation();

  // Waits for the next token; nothing once the answer has ended. Throws what the device threw.
  std::optional<GeneratedToken> next();

  // Waits at most `patience` until next() would not block, and says whether that is so.
  bool wait_for(std::chrono::milliseconds patience);

  // Ends the answer at once and drops the tokens not yet taken. The engine stops within two steps and keeps its cache.
  void cancel();

  GenerationStats stats() const;

 private:
  std::shared_ptr<Job> job_;
};

// Runs requests on a thread of its own, one at a time and in order of arrival. Any thread may call it.
class Engine {
 public:
  static constexpr int kMaxQueued = 512;

  // `defaults` are the command line's settings over the model's.
  explicit Engine(std::unique_ptr<Runner> runner, const SamplingSettings& defaults = {});
  ~Engine();  // cancels every request

  // Returns at once. Throws ContextOverflow if the prompt leaves no room for an answer, QueueFull, and Error for
  // anything else that is wrong with the request.
  Generation start(TokenRequest request);

  int context() const;  // positions for a prompt and its answer
  int vocabulary() const;
  const SamplingSettings& defaults() const;  // with every field set

 private:
  class Scheduler;
  std::unique_ptr<Scheduler> scheduler_;
};

}  // namespace hearth
