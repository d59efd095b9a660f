#pragma once

#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "base/token.h"

namespace hearth {
class Vocabulary;
}

namespace hearth::grammar {

// The tokens that stand for text, arranged by their bytes. Keep one for each model: it costs nothing until the first
// mask, and any thread may use it.
class TokenTrie {
 public:
  static constexpr Token kNoToken = -1;

  struct Node {
    uint32_t after = 0;  // the first node that is not below this one
    Token token = kNoToken;
    uint32_t depth : 24 = 0;  // how many bytes come before `byte`
    uint32_t byte : 8 = 0;
  };

  struct Layout {
    std::vector<Node> nodes;                     // each before those below it
    std::vector<std::pair<Token, Token>> twins;  // a token of `nodes`, and another with the same bytes
    size_t depth = 0;
  };

  explicit TokenTrie(const Vocabulary& vocabulary) : vocabulary_(vocabulary) {}  // which must outlive it

  const Vocabulary& vocabulary() const { return vocabulary_; }
  bool is_end(Token token) const;
  bool is_text(Token token) const;
  const Layout& layout() const;

 private:
  const Vocabulary& vocabulary_;
  mutable std::once_flag built_;
  mutable Layout layout_;
};

}  // namespace hearth::grammar
