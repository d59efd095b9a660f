#pragma once

#include <span>
#include <vector>

#include "engine/page_pool.h"
#include "model/runner.h"

namespace hearth {

// The books on one sequence in a runner's cache: its tokens, its pages, and the positions that it can go back to.
//
// Full attention can go back anywhere. A sliding window can go back only where its pages are still held, and recurrent
// state only where it was copied; a checkpoint sees to both.
class SequenceCache {
 public:
  explicit SequenceCache(Runner& runner);

  int length() const { return static_cast<int>(tokens_.size()); }
  int max_checkpoints() const { return max_checkpoints_; }

  // Keeps the longest prefix of `tokens` after which a prompt gives the results of a cold run, and returns its length.
  int resume(std::span<const Token> tokens);

  // Takes pages for the next tokens and returns their span, which the caller submits before anything else.
  Span append(std::span<const Token> tokens, Role role);

  // Says which token a final kLastPick stood for.
  void name_last_pick(Token token) { tokens_.back() = token; }

  // Lets resume() return to `position`, which lies within the span just submitted; with recurrent state, at its end.
  void checkpoint(int position);

 private:
  struct Checkpoint {
    int position;
    int sequence;  // holds its recurrent state
  };

  int first_visible_page(int position) const;
  bool holds_window_before(int position) const;
  bool can_resume_at(int position) const;
  int latest_resumable(int limit) const;
  void truncate(int position);
  void drop_a_checkpoint();
  void free_behind_window();

  Runner& runner_;
  const RunnerShape shape_;
  const int max_checkpoints_;
  PagePool pool_, window_pool_;
  std::vector<Token> tokens_;
  int prompt_length_ = 0;  // of the leading tokens that were processed as a prompt
  std::vector<int32_t> pages_, window_pages_;
  std::vector<Checkpoint> checkpoints_;  // by rising position
};

}  // namespace hearth
