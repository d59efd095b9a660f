#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "engine/engine_settings.h"
#include "engine/samplers.h"
#include "model/runner.h"
#include "text/constraint.h"

namespace hearth {

enum class Pooling : uint8_t { none, mean, first, last };

struct TokenRequest {
  std::vector<Token> prompt;       // at least one token
  SamplingSettings sampling;       // what is unset falls to the engine's defaults
  std::vector<LogitBias> biases;   // those for one token add up
  std::vector<Token> stop_tokens;  // any of them ends the answer, as its last token
  int max_tokens = -1;             // -1: until the context is full. 0 only fills the cache.
  // If set, each token comes with its log-probability and with this many of the likeliest tokens.
  std::optional<int> top_logprobs;
  bool logprobs_after_sampling = false;  // of the draw itself, among the tokens that the samplers left
  bool cache_prompt = true;  // whether an earlier request's work may be reused; the answer is the same either way
  // Lengths of prefixes that later prompts are likely to share, such as the ends of the system message and of the last
  // message. A model that cannot rewind keeps its state there. If empty, it does so just short of the prompt's end.
  std::vector<int> checkpoints;
  std::shared_ptr<Constraint> constraint;  // the engine's thread alone calls it
  TokenText token_text;                    // for DRY's sequence breakers
  std::optional<int> most_guesses;         // in a round of drafting; 0: none
  int slot = -1;                           // the request waits for this one; -1: any
  Pooling pooling = Pooling::last;         // where the model gives embeddings
};

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

// Unless the request says otherwise, log-probabilities are the model's own: before biases, penalties and temperature.
struct GeneratedToken {
  Token token = 0;
  float logprob = 0;
  std::vector<TokenLogprob> top;  // likeliest first
};

enum class Ending : uint8_t { running, stop_token, max_tokens, context_full, cancelled };

struct GenerationStats {
  Ending ending = Ending::running;
  uint64_t seed = 0;         // the one in force
  int prompt_tokens = 0;     // cached ones included
  int cached_tokens = 0;     // of the prompt
  int processed_tokens = 0;  // of the prompt so far, cached ones included
  int slot = -1;             // -1 while it waits
  int guesses = 0;           // drafted tokens
  int right_guesses = 0;
  int generated_tokens = 0;       // those that next() has handed out, a stop token included
  double prompt_seconds = 0;      // from leaving the queue to the first token
  double generation_seconds = 0;  // from the first token to the last one handed out
};

// A slot is a place for one running request. It remembers its last one, which is what save_slot() writes.
struct SlotStatus {
  bool busy = false;
  int64_t request = -1;  // counts from 0; -1: never used
  int prompt_tokens = 0;
  int generated_tokens = 0;
  int token_limit = 0;
  SamplingSettings sampling;  // in force
};

// Sums since the start, but for the last two.
struct EngineMetrics {
  int64_t prompt_tokens = 0;  // processed, so without cached ones
  int64_t generated_tokens = 0;
  double prompt_seconds = 0;
  double generation_seconds = 0;
  int64_t steps = 0;
  int64_t spans = 0;  // of those steps
  int64_t drafts = 0, guesses = 0, right_guesses = 0;
  int longest_sequence = 0;
  int running = 0;
  int waiting = 0;
};

struct SlotFile {
  int tokens = 0;
  size_t bytes = 0;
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

  // Once next() has returned nothing, from a model that gives embeddings: [width], or [prompt tokens][width] without
  // pooling. Not normalised.
  std::vector<float> embedding() const;

 private:
  std::shared_ptr<Job> job_;
};

// Runs requests on a thread of its own, as many at once as it has slots and pages for. Any thread may call it.
class Engine {
 public:
  static constexpr int kMaxQueued = 512;

  // `defaults` are the command line's settings over the model's.
  explicit Engine(std::unique_ptr<Runner> runner, const SamplingSettings& defaults = {},
                  const EngineSettings& settings = {});
  ~Engine();  // cancels every request

  // Returns at once. Throws ContextOverflow if the prompt leaves no room for an answer, QueueFull, and Error for
  // anything else that is wrong with the request.
  Generation start(TokenRequest request);

  int context() const;  // positions for a prompt and its answer
  int vocabulary() const;
  int embedding_width() const;  // 0 unless the model was loaded to give embeddings, and then it gives nothing else
  bool drafts() const;
  const std::vector<DeviceMemory>& memory() const;
  const SamplingSettings& defaults() const;  // with every field set

  std::vector<SlotStatus> slots() const;
  EngineMetrics metrics() const;

  // Each waits until the running requests have ended. `model` tells this model from others; a file of another model is
  // refused.
  SlotFile save_slot(int slot, const std::filesystem::path& path, std::string_view model);
  SlotFile restore_slot(int slot, const std::filesystem::path& path, std::string_view model);
  int erase_slot(int slot);  // returns the number of tokens forgotten

 private:
  class Thread;
  std::unique_ptr<Thread> thread_;
};

}  // namespace hearth
