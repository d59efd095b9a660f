#include "text/merger.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "format/metadata.h"
#include "text/utf8.h"

namespace hearth {
namespace {

// The two bytes around the offset `at`.
size_t pair_at(std::string_view text, size_t at) {
  return static_cast<uint8_t>(text[at - 1]) << 8 | static_cast<uint8_t>(text[at]);
}

// An integer that falls as the score rises.
uint32_t rank_of_score(double score) {
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(score) + 0.0F);  // no negative zero
  return bits >> 31 ? bits : ~bits & 0x7FFFFFFF;
}

constexpr auto kWorse = [](const Merger::Scratch::Pair& a, const Merger::Scratch::Pair& b) {
  return a.order > b.order;
};

}  // namespace

Merger::Merger(const Metadata& metadata, const Vocabulary& vocabulary, bool whole_words)
    : vocabulary_(vocabulary), whole_words_(whole_words), index_(vocabulary), reachable_(vocabulary.size()) {
  for (size_t byte = 0; byte < 256; ++byte) byte_tokens_[byte] = index_.find(std::string(1, static_cast<char>(byte)));
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const std::string_view piece = vocabulary.piece(token);
    for (size_t at = 1; at < piece.size(); ++at) neighbours_[pair_at(piece, at)] = true;
    if (vocabulary.kind(token) == TokenKind::byte && piece.size() == 1)
      byte_tokens_[static_cast<uint8_t>(piece[0])] = token;
  }
  if (vocabulary.model() != TokenizerModel::sentence_piece) {
    read_merges(metadata);
    return;
  }
  for (const double score : metadata.numbers("tokenizer.ggml.scores")) {
    score_ranks_.push_back(rank_of_score(score));
  }
  if (std::ssize(score_ranks_) != vocabulary.size()) {
    fail("tokenizer.ggml.scores has {} entries for {} tokens", score_ranks_.size(), vocabulary.size());
  }
}

void Merger::read_merges(const Metadata& metadata) {
  if (!metadata.has("tokenizer.ggml.merges")) fail("the tokenizer has no merges: tokenizer.ggml.merges is missing");
  const auto spellings = metadata.texts("tokenizer.ggml.merges");
  first_merge_.assign(vocabulary_.size(), -1);
  merges_.resize(spellings.size());
  std::string joined;
  for (auto rank = static_cast<int32_t>(spellings.size()); rank-- > 0;) {
    const std::string_view spelling = spellings[rank];
    const size_t gap = spelling.find(' ', 1);
    if (gap == std::string_view::npos) continue;
    joined.clear();
    append_unspelled(joined, spelling.substr(0, gap), vocabulary_.model());
    merges_[rank].left_bytes = static_cast<uint32_t>(joined.size());
    append_unspelled(joined, spelling.substr(gap + 1), vocabulary_.model());
    if (const Token token = index_.find(joined); token != kNoToken) {
      merges_[rank].next = std::exchange(first_merge_[token], rank);
    }
  }
}

// Merging starts from bytes or from characters.
size_t Merger::symbol_bytes(std::string_view text) const {
  return vocabulary_.model() == TokenizerModel::byte_level ? 1 : first_character(text).bytes;
}

std::optional<uint32_t> Merger::rank(Token joined, size_t left_bytes) const {
  if (joined == kNoToken) return std::nullopt;
  if (!score_ranks_.empty()) return score_ranks_[joined];
  for (int32_t rank = first_merge_[joined]; rank >= 0; rank = merges_[rank].next) {
    if (merges_[rank].left_bytes == left_bytes) return rank;
  }
  return std::nullopt;
}

void Merger::encode(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const {
  if (whole_words_ || (vocabulary_.model() == TokenizerModel::gemma4 && word[0] == '\n')) {
    if (const Token token = index_.find(word); token != kNoToken) return tokens.push_back(token);
  }
  size_t start = 0;
  for (size_t at = symbol_bytes(word); at < word.size(); at += symbol_bytes(word.substr(at))) {
    if (neighbours_[pair_at(word, at)] && at - start < kMaxRun) continue;
    encode_run(word.substr(start, at - start), scratch, tokens);
    start = at;
  }
  encode_run(word.substr(start), scratch, tokens);
}

void Merger::encode_run(std::string_view run, Scratch& scratch, std::vector<Token>& tokens) const {
  const Token whole = index_.find(run);
  if (whole != kNoToken && reachable_[whole].load(std::memory_order_relaxed)) return tokens.push_back(whole);
  merge(run, scratch);
  if (whole != kNoToken && scratch.symbols[0].end == run.size())
    reachable_[whole].store(true, std::memory_order_relaxed);
  for (uint32_t at = 0; at < run.size(); at = scratch.symbols[at].end) {
    const Scratch::Symbol& symbol = scratch.symbols[at];
    const std::string_view bytes = run.substr(at, symbol.end - at);
    if (const Token token = symbol.token != kNoToken ? symbol.token : index_.find(bytes); token != kNoToken) {
      tokens.push_back(token);
      continue;
    }
    for (const uint8_t byte : bytes) {  // SmolLM2 lacks some bytes; its own tokenizer drops them too
      if (byte_tokens_[byte] != kNoToken) tokens.push_back(byte_tokens_[byte]);
    }
  }
}

void Merger::merge(std::string_view run, Scratch& scratch) const {
  auto& symbols = scratch.symbols;
  auto& pairs = scratch.pairs;
  const auto size = static_cast<uint32_t>(run.size());
  const auto offer = [&](uint32_t begin, uint32_t middle) {
    const uint32_t end = symbols[middle].end;
    const Token token = index_.find(run.substr(begin, end - begin));
    if (const auto found = rank(token, middle - begin)) {
      pairs.push_back({uint64_t{*found} << 32 | begin, end, token});
      std::push_heap(pairs.begin(), pairs.end(), kWorse);
    }
  };
  if (symbols.size() < size) symbols.resize(size);
  for (uint32_t at = 0, previous = 0; at < size; previous = std::exchange(at, symbols[at].end)) {
    symbols[at] = {previous, at + static_cast<uint32_t>(symbol_bytes(run.substr(at))), kNoToken};
    if (at > 0) offer(previous, at);
  }
  while (!pairs.empty()) {
    std::pop_heap(pairs.begin(), pairs.end(), kWorse);
    const Scratch::Pair pair = pairs.back();
    pairs.pop_back();
    const auto begin = static_cast<uint32_t>(pair.order);
    Scratch::Symbol& left = symbols[begin];
    if (left.end == 0 || left.end >= pair.end || symbols[left.end].end != pair.end) continue;  // a side has grown since
    symbols[left.end].end = 0;
    left.end = pair.end;
    left.token = pair.token;
    if (begin > 0) offer(left.previous, begin);
    if (pair.end < size) {
      symbols[pair.end].previous = begin;
      offer(begin, pair.end);
    }
  }
}

}  // namespace hearth
