#pragma once

#include <deque>
#include <span>
#include <vector>

#include "engine/prefix_tree.h"

namespace hearth {

// A running sequence's hold on the cache. It shares the tree's pages as far as they go and writes to pages of its own,
// which join the tree as they fill.
class SequenceCache {
 public:
  static constexpr int kMostCheckpoints = 8;

  SequenceCache(PrefixTree& tree, int sequence, int most_checkpoints = kMostCheckpoints);
  SequenceCache(const SequenceCache&) = delete;
  SequenceCache& operator=(const SequenceCache&) = delete;
  ~SequenceCache();

  int sequence() const { return sequence_; }
  int length() const { return static_cast<int>(tokens_.size()); }
  int published() const { return static_cast<int>(shared_pages()) * kPageTokens; }  // tokens that others can find
  int reserved() const { return static_cast<int>(pages_.size()) * kPageTokens; }
  std::span<const Token> tokens() const { return tokens_; }

  // Lets go of what it holds, and goes on from the longest resumable prefix of `tokens`, whose length it returns.
  int resume(std::span<const Token> tokens);

  // Takes pages for this many positions in all. Window pages are taken only as spans need them.
  void reserve(int positions);

  // The span of the next tokens, which the caller submits before it asks anything else of this sequence.
  Span append(std::span<const Token> tokens, Role role);

  // A span for the drafter, `depth` positions past the end.
  Span draft_span(Token token, int depth);

  // Says which token a final kLastPick stood for.
  void name_last_pick(Token token) { tokens_.back() = token; }

  // Ends a span with guesses.
  void commit(int guesses, int kept);

  // Lets later sequences go on from `position`, which lies within the span just submitted; with recurrent state, at
  // its end.
  void checkpoint(int position);

  // Gives the tree the pages that are full, and lets go of those behind the window.
  void settle();

  // Gives the tree a copy of the page that is not full yet, if there is room for one.
  void publish_tail();

  // Leaves everything to the tree.
  void release();

 private:
  size_t shared_pages() const { return nodes_.size() - own_.size(); }
  PrefixNode* last_shared() const { return shared_pages() == 0 ? nullptr : nodes_[shared_pages() - 1]; }
  int reusable() const;
  bool worth_host_memory() const;
  void take_over(const Prefix& prefix);
  void open_windows(int positions);
  Span span_at(int position, std::span<const Token> tokens, Role role);
  void publish_page(int end);
  void want_window(int position);
  void thin_checkpoints();
  void let_go();

  PrefixTree& tree_;
  const RunnerShape& shape_;
  const int sequence_, most_checkpoints_;
  std::vector<Token> tokens_;
  int prompt_length_ = 0;                        // of the leading tokens that were processed as a prompt
  std::vector<PrefixNode*> nodes_;               // one for each reserved page, which is pinned
  std::deque<std::unique_ptr<PrefixNode>> own_;  // the last of those
  std::vector<int32_t> pages_, window_pages_;
  size_t first_window_ = 0;  // window pages are pinned from this one on
};

}  // namespace hearth
