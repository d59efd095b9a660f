#pragma once

#include <array>
#include <atomic>
#include <bitset>
#include <optional>
#include <string_view>
#include <vector>

#include "text/piece_index.h"
#include "text/vocabulary.h"

namespace hearth {

// Turns a word into tokens by joining neighbours, the best pair first and the leftmost on a tie. A pair is ranked by
// its place in tokenizer.ggml.merges or, for SentencePiece, by the score of the token that it makes.
class Merger {
 public:
  // A run of bytes that offers no exact place to cut is cut after this many, which keeps the time linear.
  static constexpr size_t kMaxRun = size_t{1} << 18;

  // Memory to be reused from word to word.
  struct Scratch {
    struct Symbol {            // stored at the offset of its first byte
      uint32_t previous, end;  // `end` is 0 once the symbol has joined the one before it
      Token token;
    };
    struct Pair {
      uint64_t order;  // the rank, and below it the offset of the first byte
      uint32_t end;
      Token token;
    };

    std::vector<Symbol> symbols;
    std::vector<Pair> pairs;  // a heap
  };

  Merger(const Metadata& metadata, const Vocabulary& vocabulary, bool whole_words);

  void encode(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const;

 private:
  // One way to make a token. Keyed by that token, a merge costs one lookup to load and not three.
  struct Merge {
    uint32_t left_bytes = 0;
    int32_t next = -1;  // for the same token, of a later rank
  };

  void read_merges(const Metadata& metadata);
  size_t symbol_bytes(std::string_view text) const;
  std::optional<uint32_t> rank(Token joined, size_t left_bytes) const;
  void encode_run(std::string_view run, Scratch& scratch, std::vector<Token>& tokens) const;
  void merge(std::string_view run, Scratch& scratch) const;

  const Vocabulary& vocabulary_;
  const bool whole_words_;
  PieceIndex index_;
  std::array<Token, 256> byte_tokens_;
  std::bitset<1 << 16> neighbours_;    // the pairs of bytes that occur inside tokens; no merge crosses any other
  std::vector<int32_t> first_merge_;   // [token], into merges_
  std::vector<Merge> merges_;          // [rank]
  std::vector<uint32_t> score_ranks_;  // [token]
  // [token]: its bytes have been seen to merge into it, so they need not be merged again. Most words are such.
  mutable std::vector<std::atomic<bool>> reachable_;
};

}  // namespace hearth
