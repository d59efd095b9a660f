#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "base/portable.h"
#include "engine/block_store.h"

namespace hearth {

inline int pages_for(int positions) { return ceil_div(positions, kPageTokens); }

inline int shared_length(std::span<const Token> a, std::span<const Token> b) {
  return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

// A page of some sequences' tokens, and what is cached for them. Only a full one has children.
struct PrefixNode {
  explicit PrefixNode(BlockStore& store) : page(store, Unit::page), window(store, Unit::window_page) {}
  PrefixNode(const PrefixNode&) = delete;
  PrefixNode& operator=(const PrefixNode&) = delete;
  ~PrefixNode();

  std::vector<Token> tokens;
  Block page;  // the node goes when this does
  Block window;
  // By the number of the node's tokens before them. They hold the recurrent state there, if the model has any.
  std::map<int, Block> checkpoints;
  PrefixNode* parent = nullptr;
  std::vector<std::unique_ptr<PrefixNode>> children;
};

// The first `length` tokens of a sequence, as nodes. The last node may hold more tokens, or others after them.
struct Prefix {
  std::vector<PrefixNode*> nodes;
  int length = 0;
};

// Everything that is cached, as a tree of pages. Nothing writes to a page once it is in the tree.
//
// Full attention can go on from any position. A sliding window can go on only where its pages are still held, and
// recurrent state only where it was copied; a checkpoint sees to both.
class PrefixTree {
 public:
  explicit PrefixTree(Runner& runner);

  BlockStore& store() { return store_; }
  const RunnerShape& shape() const { return shape_; }

  // Of the window of a token at `position`.
  int first_visible_page(int position) const;

  // As much of `tokens` as the tree has pages for.
  Prefix longest(std::span<const Token> tokens);

  // The longest prefix of `tokens` after which a prompt gives the results of a cold run.
  Prefix resumable(std::span<const Token> tokens);

  // Hangs a node under `parent`, or under the root, and returns it or the twin that was there. No pin moves.
  PrefixNode& attach(PrefixNode* parent, std::unique_ptr<PrefixNode> node);

  // Removes the end of `tokens` that no other sequence shares.
  void forget(std::span<const Token> tokens);

 private:
  std::vector<PrefixNode*> full_pages(std::span<const Token> tokens);
  Prefix best_end(std::span<const Token> tokens, const std::function<int(const Prefix&)>& usable_length);
  bool holds_window(const Prefix& prefix, int position) const;

  const RunnerShape shape_;
  BlockStore store_;
  PrefixNode root_;
};

}  // namespace hearth
