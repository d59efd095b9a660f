#include "text/grammar/token_trie.h"

#include <algorithm>

#include "text/vocabulary.h"

namespace hearth::grammar {
namespace {

constexpr size_t kLongestPiece = 1 << 16;  // Node::depth holds more

struct Entry {
  uint64_t first_bytes;  // big-endian, which settles most comparisons without a look at the text
  Token token;
};

uint64_t first_bytes(std::string_view piece) {
  uint64_t bytes = 0;
  for (size_t i = 0; i < 8; ++i) bytes = bytes << 8 | (i < piece.size() ? static_cast<uint8_t>(piece[i]) : 0);
  return bytes;
}

TokenTrie::Layout lay_out(const TokenTrie& trie) {
  const Vocabulary& vocabulary = trie.vocabulary();
  std::vector<Entry> entries;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    if (trie.is_text(token)) entries.push_back({first_bytes(vocabulary.piece(token)), token});
  }
  std::sort(entries.begin(), entries.end(), [&](const Entry& a, const Entry& b) {
    if (a.first_bytes != b.first_bytes) return a.first_bytes < b.first_bytes;
    return vocabulary.piece(a.token) < vocabulary.piece(b.token);
  });

  TokenTrie::Layout layout;
  std::vector<uint32_t> path;  // the nodes that spell `previous`
  std::string_view previous;
  const auto shorten_path = [&](size_t length) {
    for (; path.size() > length; path.pop_back()) layout.nodes[path.back()].after = layout.nodes.size();
  };
  for (const Entry& entry : entries) {
    const std::string_view piece = vocabulary.piece(entry.token);
    if (piece == previous) {
      layout.twins.emplace_back(layout.nodes.back().token, entry.token);
      continue;
    }
    shorten_path(std::ranges::mismatch(piece, previous).in1 - piece.begin());
    for (auto depth = static_cast<uint32_t>(path.size()); depth < piece.size(); ++depth) {
      path.push_back(layout.nodes.size());
      layout.nodes.push_back({.depth = depth, .byte = static_cast<uint8_t>(piece[depth])});
    }
    layout.nodes.back().token = entry.token;
    layout.depth = std::max(layout.depth, piece.size());
    previous = piece;
  }
  shorten_path(0);
  return layout;
}

}  // namespace

bool TokenTrie::is_end(Token token) const { return std::ranges::binary_search(vocabulary_.end_tokens(), token); }

bool TokenTrie::is_text(Token token) const {
  const size_t bytes = vocabulary_.piece(token).size();
  return bytes > 0 && bytes <= kLongestPiece && !vocabulary_.is_control(token) &&
         vocabulary_.kind(token) != TokenKind::unused && !is_end(token);
}

const TokenTrie::Layout& TokenTrie::layout() const {
  std::call_once(built_, [&] { layout_ = lay_out(*this); });
  return layout_;
}

}  // namespace hearth::grammar
