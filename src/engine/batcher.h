#pragma once

#include <chrono>
#include <deque>
#include <vector>

#include "engine/slots.h"

namespace hearth {

// Puts the running requests' next tokens, guesses and pieces of prompt into steps, and hands the results back.
class Batcher {
 public:
  Batcher(PrefixTree& tree, Slots& slots, const DraftPolicy& policy);

  // Submits a step if there is one to submit, and collects one if no more can be.
  void advance();

  // Gives the requests the results of the step that advance() collected, if it did.
  void hand_back();

  // All but the numbers of running and waiting requests.
  const EngineMetrics& metrics() const { return metrics_; }

 private:
  using Clock = std::chrono::steady_clock;

  struct Batch {
    Step step;
    std::vector<Answer*> answers;  // one for each span
    int generated_tokens = 0;      // guesses included
    int prompt_tokens = 0;
    Clock::time_point submitted;
  };

  struct Draft {
    Answer* answer;
    bool from_model;
    int count;
    std::vector<Token> guesses;
  };

  std::vector<Answer*> generating() const;
  bool lacks_pages(const std::vector<Answer*>& answers) const;
  std::vector<Draft> plan_drafts(const std::vector<Answer*>& answers) const;
  void run_drafter(std::vector<Draft>& drafts);
  void add_tokens(std::vector<Draft>& drafts, Batch& batch);
  void add_pieces(Batch& batch);
  void submit(Batch batch);
  void collect();
  void record(const Batch& batch, double seconds);

  PrefixTree& tree_;
  Runner& runner_;
  const RunnerShape& shape_;
  Slots& slots_;
  const DraftPolicy& policy_;
  std::deque<Batch> outstanding_;
  std::optional<StepResult> results_;  // of the oldest
  Clock::time_point last_collected_;
  StepCosts costs_;
  EngineMetrics metrics_;
};

}  // namespace hearth
