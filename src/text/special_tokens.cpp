#include "text/special_tokens.h"

#include <algorithm>

namespace hearth {

SpecialTokens::SpecialTokens(const Vocabulary& vocabulary, std::initializer_list<TokenKind> kinds) {
  for (Token token = 0; token < vocabulary.size(); ++token) {
    if (std::ranges::count(kinds, vocabulary.kind(token)) > 0) add(vocabulary.piece(token), token);
  }
  std::sort(entries_.begin(), entries_.end());
}

SpecialTokens::SpecialTokens(std::span<const std::string_view> spellings) {
  for (const std::string_view spelling : spellings) add(spelling, 0);
  std::sort(entries_.begin(), entries_.end());
}

void SpecialTokens::add(std::string_view spelling, Token token) {
  if (spelling.empty()) return;
  entries_.emplace_back(spelling, token);
  first_bytes_[static_cast<uint8_t>(spelling[0])] = true;
}

SpecialTokens::Match SpecialTokens::find(std::string_view text) const {
  for (size_t at = 0; at < text.size(); ++at) {
    if (!first_bytes_[static_cast<uint8_t>(text[at])]) continue;
    Match longest{at};
    std::span<const Entry> candidates = entries_;  // longer than `depth`, and equal to the text so far
    for (size_t depth = 0; !candidates.empty() && at + depth < text.size(); ++depth) {
      candidates =
          std::ranges::equal_range(candidates, static_cast<uint8_t>(text[at + depth]), {},
                                   [&](const Entry& entry) { return static_cast<uint8_t>(entry.first[depth]); });
      for (; !candidates.empty() && candidates[0].first.size() == depth + 1; candidates = candidates.subspan(1)) {
        longest = {at, depth + 1, candidates[0].second};
      }
    }
    if (longest.bytes > 0) return longest;
  }
  return {text.size()};
}

}  // namespace hearth
