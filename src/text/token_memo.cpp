#include "text/token_memo.h"

namespace hearth {
namespace {

size_t bytes_of(std::string_view text, std::span<const Token> tokens) { return text.size() + tokens.size_bytes(); }

}  // namespace

bool TokenMemo::append(std::string_view text, std::vector<Token>& tokens) {
  if (text.size() < kLeastBytes) return false;
  const std::lock_guard lock(mutex_);
  const auto found = index_.find(text);
  if (found == index_.end()) return false;
  entries_.splice(entries_.begin(), entries_, found->second);
  tokens.insert(tokens.end(), found->second->tokens.begin(), found->second->tokens.end());
  return true;
}

void TokenMemo::remember(std::string_view text, std::span<const Token> tokens) {
  if (text.size() < kLeastBytes || bytes_of(text, tokens) > kMaxBytes) return;
  const std::lock_guard lock(mutex_);
  if (index_.contains(text)) return;
  entries_.push_front({std::string(text), {tokens.begin(), tokens.end()}});
  index_.emplace(entries_.front().text, entries_.begin());
  for (bytes_ += bytes_of(text, tokens); bytes_ > kMaxBytes; entries_.pop_back()) {
    bytes_ -= bytes_of(entries_.back().text, entries_.back().tokens);
    index_.erase(entries_.back().text);
  }
}

}  // namespace hearth
