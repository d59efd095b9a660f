#pragma once

#include <memory>
#include <optional>
#include <set>

#include "engine/guesser.h"
#include "engine/job.h"
#include "engine/samplers.h"
#include "engine/sequence_cache.h"

namespace hearth {

// A request on its way through the model: which spans it needs, and what their results mean. It can leave its slot
// between steps and later take another.
class Answer {
 public:
  Answer(std::shared_ptr<Job> job, const RunnerShape& shape, const EngineSettings& settings);

  Job& job() const { return *job_; }
  std::span<const Token> tokens() const { return tokens_; }  // the prompt and the picks so far
  int generated() const { return generated_; }

  // The tokens that the cache may stand in for.
  std::span<const Token> reusable() const;
  // The most window pages that it holds while it takes at most a page of tokens in a step.
  int window_pages() const;

  void enter(PrefixTree& tree, int slot);  // takes pages for tokens()
  void leave();                            // with no span outstanding
  SequenceCache& cache() { return *cache_; }
  const SequenceCache& cache() const { return *cache_; }

  // Another request waits to go on from here.
  void await(int position);

  int outstanding() const { return outstanding_; }  // spans
  int backlog() const;                              // known tokens that the model has yet to see
  bool is_catching_up() const { return backlog() > 1 || cache_->length() < prompt_length_; }
  bool has_fed() const { return cache_->length() > resumed_at_; }  // any token since it entered
  int room() const;                                                // for more picks
  bool has_filled_context() const { return std::ssize(tokens_) >= shape_.capacity.context; }

  // Whether its next token can be submitted before the last has come back.
  bool can_run_ahead() const;
  Offer offer(int most) const;

  // At most `most` of the backlog; nothing if no piece is that short.
  std::optional<Span> next_piece(int most);
  Span next_draft(Token token, int depth);
  Span next_token(std::span<const Token> guesses, bool from_model);
  std::vector<Token> matched(int count) const { return guesser_->matched(tokens_, count); }

  void after_submitting();
  int take(const Span& span, SpanResult result);  // returns the number of guesses kept

  // Forgets the older half of the tokens. It must have left its slot.
  void shift();

 private:
  void plan_checkpoints(PrefixTree& tree);
  void keep_checkpoints();
  void ask_for_picks(Span& span) const;
  Sampling sampling_now() const;
  Token decide(Token picked, std::span<const float> logits);
  void hand_over(Token token, std::span<const float> logits);
  void pool(std::span<const float> rows);
  bool embeds_all() const { return shape_.embedding != 0 && request_.pooling != Pooling::last; }

  std::shared_ptr<Job> job_;
  const TokenRequest& request_;
  const RunnerShape& shape_;
  const EngineSettings& settings_;
  std::vector<Token> tokens_;
  int prompt_length_;
  int generated_ = 0;
  HostSampler sampler_;
  bool picks_on_host_;  // every token, and not only after a constraint has refused one
  std::optional<Guesser> guesser_;
  std::vector<float> embedding_;

  std::optional<SequenceCache> cache_;
  std::set<int> checkpoints_;  // still to come
  int resumed_at_ = 0;
  int last_checkpoint_ = 0;
  int outstanding_ = 0;
  bool begun_ = false;
  bool is_awaited_ = false;
  bool guessed_by_model_ = false;
};

}  // namespace hearth
