#include "engine/suffix_matcher.h"

#include <algorithm>
#include <utility>

#include "device/noise.h"

namespace hearth {
namespace {

constexpr size_t kBuckets = 1 << 15;
constexpr int kMostCandidates = 48;
constexpr int kLongEnough = 64;  // to look for no better

size_t bucket_before(std::span<const Token> tokens, size_t position) {
  return mix_bits(static_cast<uint64_t>(tokens[position - 2]) << 32 | static_cast<uint32_t>(tokens[position - 1])) %
         kBuckets;
}

}  // namespace

void SuffixMatcher::update(std::span<const Token> tokens) {
  latest_.resize(kBuckets);
  for (size_t position = earlier_.size(); position < tokens.size(); ++position) {
    length_ = length_ > 0 && tokens[follower_++] == tokens[position] ? length_ + 1 : 0;
    earlier_.push_back(
        position < 2 ? 0 : std::exchange(latest_[bucket_before(tokens, position)], static_cast<int>(position)));
  }
  if (length_ < kLongEnough && tokens.size() > 2) search(tokens);
}

void SuffixMatcher::search(std::span<const Token> tokens) {
  int candidate = latest_[bucket_before(tokens, tokens.size())];
  for (int tried = 0; candidate != 0 && tried < kMostCandidates; candidate = earlier_[candidate], ++tried) {
    const auto before = tokens.first(candidate).last(std::min(candidate, kLongEnough));
    const auto length =
        static_cast<int>(std::mismatch(before.rbegin(), before.rend(), tokens.rbegin()).first - before.rbegin());
    if (length < 2 || length <= length_) continue;
    length_ = length;
    follower_ = candidate;
  }
}

std::vector<Token> SuffixMatcher::guess(std::span<const Token> tokens, int count) const {
  const auto source = tokens.subspan(follower_);
  std::vector<Token> guesses(count);
  for (int i = 0; i < count; ++i) guesses[i] = source[i % source.size()];
  return guesses;
}

}  // namespace hearth
