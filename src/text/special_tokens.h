#pragma once

#include <bitset>
#include <span>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace hearth {

// Finds the spellings of a set of tokens in text.
class SpecialTokens {
 public:
  struct Match {
    size_t at = 0;  // the size of the text if there is none
    size_t bytes = 0;
    Token token = 0;
  };

  SpecialTokens(const Vocabulary& vocabulary, std::initializer_list<TokenKind> kinds);
  explicit SpecialTokens(std::span<const std::string_view> spellings);  // a match has no token then

  Match find(std::string_view text) const;  // the leftmost, and of those the longest

 private:
  using Entry = std::pair<std::string_view, Token>;

  void add(std::string_view spelling, Token token);

  std::vector<Entry> entries_;  // sorted
  std::bitset<256> first_bytes_;
};

}  // namespace hearth
