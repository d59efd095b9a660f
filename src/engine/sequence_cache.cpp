#include "engine/sequence_cache.h"

#include <algorithm>

#include "base/portable.h"

namespace hearth {
namespace {

constexpr int kLiveSequence = 0;  // the others hold checkpoints
constexpr int32_t kFreed = -1;
constexpr int kMaxWindowCheckpoints = 8;

int pages_for(int positions) { return ceil_div(positions, kPageTokens); }

int room_for_checkpoints(const RunnerShape& shape) {
  if (shape.recurrent) return shape.capacity.sequences - 1;
  return shape.window > 0 ? kMaxWindowCheckpoints : 0;
}

}  // namespace

SequenceCache::SequenceCache(Runner& runner)
    : runner_(runner),
      shape_(runner.shape()),
      max_checkpoints_(room_for_checkpoints(shape_)),
      pool_(shape_.capacity.pages),
      window_pool_(shape_.capacity.window_pages) {}

int SequenceCache::resume(std::span<const Token> tokens) {
  int shared = static_cast<int>(std::ranges::mismatch(tokens_, tokens).in1 - tokens_.begin());
  if (!shape_.roles_agree) shared = std::min(shared, prompt_length_);
  const int position = latest_resumable(shared);
  const bool state_is_past = shape_.recurrent && position > 0 && position < length();
  truncate(position);
  if (state_is_past) runner_.copy(Unit::state, checkpoints_.back().sequence, kLiveSequence);
  return position;
}

Span SequenceCache::append(std::span<const Token> tokens, Role role) {
  const int position = length();
  const int pages = pages_for(position + static_cast<int>(tokens.size()));
  // A page is reused only by a later step, and a device runs steps in order.
  if (shape_.window > 0 && pages > std::ssize(window_pages_)) {
    free_behind_window();
    while (window_pool_.available() < pages - std::ssize(window_pages_) && !checkpoints_.empty()) {
      drop_a_checkpoint();
      free_behind_window();
    }
    while (std::ssize(window_pages_) < pages) window_pages_.push_back(window_pool_.take());
  }
  while (std::ssize(pages_) < pages) pages_.push_back(pool_.take());

  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  if (role == Role::prompt && prompt_length_ == position) prompt_length_ = length();
  Span span{.sequence = kLiveSequence,
            .position = position,
            .role = role,
            .tokens = {tokens.begin(), tokens.end()},
            .pages = pages_,
            .window_pages = window_pages_};
  std::ranges::replace(span.window_pages, kFreed, 0);  // never read, but in range
  return span;
}

void SequenceCache::checkpoint(int position) {
  if (max_checkpoints_ == 0 || (!checkpoints_.empty() && checkpoints_.back().position >= position)) return;
  if (std::ssize(checkpoints_) == max_checkpoints_) drop_a_checkpoint();
  int sequence = kLiveSequence + 1;
  while (std::ranges::count(checkpoints_, sequence, &Checkpoint::sequence) != 0) ++sequence;
  checkpoints_.push_back({position, sequence});
  if (shape_.recurrent) runner_.copy(Unit::state, kLiveSequence, sequence);
}

int SequenceCache::first_visible_page(int position) const {
  return std::max(position - shape_.window + 1, 0) / kPageTokens;
}

bool SequenceCache::holds_window_before(int position) const {
  if (shape_.window == 0) return true;
  const auto end = window_pages_.begin() + pages_for(position);
  return std::find(window_pages_.begin() + first_visible_page(position), end, kFreed) == end;
}

bool SequenceCache::can_resume_at(int position) const {
  const bool has_state = !shape_.recurrent || position == length() ||
                         std::ranges::count(checkpoints_, position, &Checkpoint::position) != 0;
  return has_state && holds_window_before(position);
}

int SequenceCache::latest_resumable(int limit) const {
  int position = limit - limit % shape_.prompt_alignment;
  while (position > 0 && !can_resume_at(position)) position -= shape_.prompt_alignment;
  return position;
}

void SequenceCache::truncate(int position) {
  std::erase_if(checkpoints_, [&](const Checkpoint& kept) { return kept.position > position; });
  tokens_.resize(position);
  prompt_length_ = std::min(prompt_length_, position);
  for (; std::ssize(pages_) > pages_for(position); pages_.pop_back()) pool_.give_back(pages_.back());
  for (; std::ssize(window_pages_) > pages_for(position); window_pages_.pop_back()) {
    if (window_pages_.back() != kFreed) window_pool_.give_back(window_pages_.back());
  }
}

// The newest serves the next turn and the oldest usually ends the system prompt, so those between go first.
void SequenceCache::drop_a_checkpoint() {
  checkpoints_.erase(checkpoints_.begin() + (checkpoints_.size() > 2 ? 1 : 0));
}

void SequenceCache::free_behind_window() {
  for (int page = 0; page < first_visible_page(length()); ++page) {
    const auto pins_page = [&](const Checkpoint& kept) {
      return page >= first_visible_page(kept.position) && page < pages_for(kept.position);
    };
    if (window_pages_[page] == kFreed || std::ranges::any_of(checkpoints_, pins_page)) continue;
    window_pool_.give_back(window_pages_[page]);
    window_pages_[page] = kFreed;
  }
}

}  // namespace hearth
