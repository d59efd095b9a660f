#include "engine/sequence_cache.h"

#include <algorithm>
#include <ranges>

namespace hearth {
namespace {

// A shorter sequence is soon computed again, and a stream of them should not make the process grow.
constexpr int kLeastSpilledTokens = 256;

void copy_block(const Block& from, Block& to) {
  to.pin();
  to.place();
  from.copy_to(to.id());
}

}  // namespace

SequenceCache::SequenceCache(PrefixTree& tree, int sequence, int most_checkpoints)
    : tree_(tree), shape_(tree.shape()), sequence_(sequence), most_checkpoints_(most_checkpoints) {}

SequenceCache::~SequenceCache() { let_go(); }

int SequenceCache::resume(std::span<const Token> tokens) {
  release();
  const Prefix prefix = tree_.resumable(tokens);
  tokens_.assign(tokens.begin(), tokens.begin() + prefix.length);
  prompt_length_ = prefix.length;
  if (prefix.length > 0) take_over(prefix);
  return prefix.length;
}

// All is pinned before anything is placed, which could evict the rest.
void SequenceCache::take_over(const Prefix& prefix) {
  nodes_ = prefix.nodes;
  PrefixNode& last = *nodes_.back();
  const int offset = prefix.length - static_cast<int>(nodes_.size() - 1) * kPageTokens;
  if (shape_.recurrent) {
    last.checkpoints.at(offset).copy_to(sequence_);
    last.checkpoints.at(offset).touch();
  }
  first_window_ = shape_.window > 0 ? tree_.first_visible_page(prefix.length) : 0;
  const size_t windows = shape_.window > 0 ? nodes_.size() : 0;
  for (PrefixNode* node : nodes_) node->page.pin();
  for (size_t page = first_window_; page < windows; ++page) nodes_[page]->window.pin();

  if (offset < kPageTokens) {
    nodes_.back() = own_.emplace_back(std::make_unique<PrefixNode>(tree_.store())).get();
    copy_block(last.page, nodes_.back()->page);
    if (windows > first_window_) {
      copy_block(last.window, nodes_.back()->window);
      last.window.unpin();
    }
    last.page.unpin();
  }
  for (PrefixNode* node : nodes_) {
    node->page.place();
    pages_.push_back(node->page.id());
  }
  window_pages_.resize(windows);  // those behind the window are never read, but in range
  for (size_t page = first_window_; page < windows; ++page) {
    nodes_[page]->window.place();
    window_pages_[page] = nodes_[page]->window.id();
  }
}

void SequenceCache::reserve(int positions) {
  while (reserved() < positions) {
    Block& page = nodes_.emplace_back(own_.emplace_back(std::make_unique<PrefixNode>(tree_.store())).get())->page;
    page.pin();
    page.place();
    pages_.push_back(page.id());
  }
}

void SequenceCache::open_windows(int positions) {
  while (shape_.window > 0 && std::ssize(window_pages_) < pages_for(positions)) {
    Block& window = nodes_[window_pages_.size()]->window;
    window.pin();
    window.place();
    window_pages_.push_back(window.id());
  }
}

Span SequenceCache::span_at(int position, std::span<const Token> tokens, Role role) {
  settle();
  const int end = position + static_cast<int>(tokens.size());
  reserve(end);
  open_windows(end);
  return {.sequence = sequence_,
          .position = position,
          .role = role,
          .tokens = {tokens.begin(), tokens.end()},
          .pages = {pages_.begin(), pages_.begin() + pages_for(end)},
          .window_pages = window_pages_};
}

Span SequenceCache::append(std::span<const Token> tokens, Role role) {
  Span span = span_at(length(), tokens, role);
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  if (role == Role::prompt && prompt_length_ == span.position) prompt_length_ = length();
  return span;
}

Span SequenceCache::draft_span(Token token, int depth) {
  Span span = span_at(length() + depth, {&token, 1}, Role::draft);
  span.draft_depth = depth;
  return span;
}

void SequenceCache::commit(int guesses, int kept) {
  tree_.store().runner().commit(sequence_, kept);
  tokens_.resize(tokens_.size() - (guesses - kept));
}

void SequenceCache::checkpoint(int position) {
  if (position == 0 || position > reusable() || most_checkpoints_ == 0) return;
  if (shape_.recurrent ? tree_.store().available(Unit::state) == 0 : shape_.window == 0) return;
  const int page = pages_for(position) - 1;
  Block& state =
      nodes_[page]->checkpoints.try_emplace(position - page * kPageTokens, tree_.store(), Unit::state).first->second;
  want_window(position);
  if (shape_.recurrent && !state.held()) {
    state.pin();
    state.place();
    tree_.store().runner().copy(Unit::state, sequence_, state.id());
    state.unpin();
  }
  state.want(position >= kLeastSpilledTokens);
}

void SequenceCache::want_window(int position) {
  for (int page = tree_.first_visible_page(position); shape_.window > 0 && page < pages_for(position); ++page) {
    nodes_[page]->window.want(position >= kLeastSpilledTokens);
  }
}

// A page is reused only by a later step, and a device runs steps in order.
void SequenceCache::settle() {
  while (published() + kPageTokens <= reusable()) publish_page(published() + kPageTokens);
  for (; first_window_ < std::min<size_t>(tree_.first_visible_page(length()), window_pages_.size()); ++first_window_) {
    nodes_[first_window_]->window.unpin();
    window_pages_[first_window_] = 0;
  }
}

// What a cold prompt would have computed too.
int SequenceCache::reusable() const {
  const int known = length() - (!tokens_.empty() && tokens_.back() == kLastPick ? 1 : 0);
  const int same = shape_.roles_agree ? known : prompt_length_;
  return same - same % shape_.prompt_alignment;
}

void SequenceCache::publish_page(int end) {
  const size_t page = shared_pages();
  const PrefixNode* own = own_.front().get();
  own_.front()->tokens.assign(tokens_.begin() + published(), tokens_.begin() + end);
  PrefixNode& node = tree_.attach(last_shared(), std::move(own_.front()));
  own_.pop_front();
  nodes_[page] = &node;
  if (&node == own) return;
  node.page.pin();
  pages_[page] = node.page.id();
  if (page < first_window_ || page >= window_pages_.size()) return;
  node.window.pin();
  window_pages_[page] = node.window.id();
}

void SequenceCache::publish_tail() {
  settle();
  BlockStore& store = tree_.store();
  const bool has_window = shared_pages() >= first_window_ && shared_pages() < window_pages_.size();
  if (published() == reusable() || store.available(Unit::page) == 0) return;
  if (has_window && store.available(Unit::window_page) == 0) return;
  PrefixNode& tail = *own_.front();
  auto copy = std::make_unique<PrefixNode>(store);
  copy->tokens.assign(tokens_.begin() + published(), tokens_.begin() + reusable());
  copy->checkpoints.merge(tail.checkpoints);
  copy_block(tail.page, copy->page);
  copy->page.want(worth_host_memory());
  copy->page.unpin();
  if (has_window) {
    copy_block(tail.window, copy->window);
    copy->window.want(worth_host_memory());
    copy->window.unpin();
  }
  tree_.attach(last_shared(), std::move(copy));
}

void SequenceCache::release() {
  settle();
  if (published() < reusable()) publish_page(reusable());
  thin_checkpoints();
  let_go();
}

bool SequenceCache::worth_host_memory() const { return length() >= kLeastSpilledTokens; }

// The first usually ends the system prompt and the last two serve the next turn. Of the others, the one that saves
// least over the one before it goes.
void SequenceCache::thin_checkpoints() {
  std::vector<int> positions;
  for (size_t page = 0; page < shared_pages(); ++page) {
    auto& checkpoints = nodes_[page]->checkpoints;
    if (shape_.recurrent) std::erase_if(checkpoints, [](const auto& each) { return !each.second.held(); });
    for (const int offset : checkpoints | std::views::keys)
      positions.push_back(static_cast<int>(page) * kPageTokens + offset);
  }
  if (positions.empty()) return;
  const auto node_of = [&](int position) -> PrefixNode& { return *nodes_[pages_for(position) - 1]; };
  const auto offset_of = [](int position) { return (position - 1) % kPageTokens + 1; };
  node_of(positions[0]).checkpoints.at(offset_of(positions[0])).touch();
  want_window(positions[0]);
  while (std::ssize(positions) > most_checkpoints_) {
    const size_t spared = positions.size() > 3 ? 2 : 1;
    size_t least = positions.size() > 2 ? 1 : 0;
    for (size_t i = 2; i + spared < positions.size(); ++i) {
      if (positions[i] - positions[i - 1] < positions[least] - positions[least - 1]) least = i;
    }
    node_of(positions[least]).checkpoints.erase(offset_of(positions[least]));
    positions.erase(positions.begin() + static_cast<ptrdiff_t>(least));
  }
}

// From the end, so that a sequence loses its last pages first.
void SequenceCache::let_go() {
  for (size_t page = shared_pages(); page-- > 0;) {
    if (page >= first_window_ && page < window_pages_.size()) nodes_[page]->window.unpin();
    nodes_[page]->page.want(worth_host_memory());
    nodes_[page]->page.unpin();
  }
  own_.clear();
  nodes_.clear();
  tokens_.clear();
  pages_.clear();
  window_pages_.clear();
  prompt_length_ = 0;
  first_window_ = 0;
}

}  // namespace hearth
