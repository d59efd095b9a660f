#include "text/grammar/matcher.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "text/grammar/automaton.h"
#include "text/vocabulary.h"

namespace hearth::grammar {
namespace {

using State = Automaton::State;
constexpr State kDead = Automaton::kDead;
constexpr size_t kMaxMasks = 256;  // 8 MB on the largest vocabularies

class TokenSet {
 public:
  explicit TokenSet(int vocabulary) : words_(vocabulary / 64 + 1) {}

  bool has(Token token) const { return (words_[token / 64] >> token % 64 & 1) != 0; }
  void add(Token token) { words_[token / 64] |= uint64_t{1} << token % 64; }
  void set(Token token, bool in) { in ? add(token) : void(words_[token / 64] &= ~(uint64_t{1} << token % 64)); }

  bool empty() const {
    return std::ranges::all_of(words_, [](uint64_t word) { return word == 0; });
  }

  // Most words are nearly full or nearly empty, so only the exceptions are visited.
  void ban_others(std::span<float> logits) const {
    const size_t whole = std::min(words_.size(), logits.size() / 64);
    for (size_t i = 0; i < whole; ++i) {
      float* block = &logits[64 * i];
      if (std::popcount(words_[i]) > 32) {
        for (uint64_t out = ~words_[i]; out != 0; out &= out - 1) block[std::countr_zero(out)] = -INFINITY;
        continue;
      }
      float kept[32];
      float* next = kept;
      for (uint64_t in = words_[i]; in != 0; in &= in - 1) *next++ = block[std::countr_zero(in)];
      for (int j = 0; j < 64; ++j) block[j] = -INFINITY;
      next = kept;
      for (uint64_t in = words_[i]; in != 0; in &= in - 1) block[std::countr_zero(in)] = *next++;
    }
    for (size_t token = 64 * whole; token < logits.size(); ++token) {
      if (token / 64 >= words_.size() || !has(static_cast<Token>(token))) logits[token] = -INFINITY;
    }
  }

 private:
  std::vector<uint64_t> words_;
};

}  // namespace

class Matcher::Parts {
 public:
  Parts(const Grammar& grammar, const TokenTrie& trie) : automaton(grammar), trie_(trie) {}

  Automaton automaton;
  State state = automaton.start();

  const Vocabulary& vocabulary() const { return trie_.vocabulary(); }

  State after_text(std::string_view text) {
    State next = state;
    for (size_t i = 0; i < text.size() && next != kDead; ++i) next = automaton.after_byte(next, text[i]);
    return next;
  }

  State after_token(Token token) {
    if (!vocabulary().contains(token)) return kDead;
    const bool named = expressions().named_tokens().contains(token);
    if (trie_.is_end(token)) {
      if (automaton.accepts(state)) return state;
      const State next = named ? automaton.after_symbol(state, token_symbol(token) | kOnlyByName) : kDead;
      return automaton.accepts(next) ? next : kDead;
    }
    const bool is_marker = named && vocabulary().kind(token) == TokenKind::user_defined;
    const State as_text = trie_.is_text(token) && !is_marker ? after_text(vocabulary().piece(token)) : kDead;
    if (!named && !expressions().has_negated_token()) return as_text;
    return automaton.either(as_text, automaton.after_symbol(state, named ? token_symbol(token) : kUnnamedToken));
  }

  const TokenSet& allowed() {
    if (const auto known = masks_.find(state); known != masks_.end()) return known->second;
    TokenSet tokens(vocabulary().size());
    if (fits_any_token()) {
      for (Token token = 0; token < vocabulary().size(); ++token) tokens.add(token);
    } else {
      add_texts(tokens);
    }
    for (const Token token : vocabulary().end_tokens()) tokens.set(token, after_token(token) != kDead);
    for (const Token token : expressions().named_tokens()) {
      if (vocabulary().contains(token)) tokens.set(token, after_token(token) != kDead);
    }
    if (tokens.empty()) fail("the grammar allows no token here");
    if (masks_.size() == kMaxMasks) masks_.clear();
    return masks_.emplace(state, std::move(tokens)).first->second;
  }

  // Each call from outside has the whole budget of work.
  Parts& renewed() {
    expressions().renew_budget();
    return *this;
  }

 private:
  Expressions& expressions() { return automaton.expressions(); }

  bool fits_any_token() {
    return expressions().has_negated_token() && automaton.after_symbol(state, kUnnamedToken) != kDead;
  }

  void add_texts(TokenSet& tokens) {
    const TokenTrie::Layout& layout = trie_.layout();
    std::vector<State> before(layout.depth + 1, state);  // each byte of the path
    for (size_t i = 0; i < layout.nodes.size();) {
      const TokenTrie::Node node = layout.nodes[i];
      const State next = automaton.after_byte(before[node.depth], node.byte);
      if (next == kDead) {
        i = node.after;
        continue;
      }
      before[node.depth + 1] = next;
      // Without a branch, which would be a coin toss: a node without a token sets the spare bit after the last.
      tokens.add(static_cast<Token>(std::min<uint32_t>(node.token, vocabulary().size())));
      ++i;
    }
    tokens.set(vocabulary().size(), false);
    for (const auto& [token, twin] : layout.twins) tokens.set(twin, tokens.has(token));
  }

  const TokenTrie& trie_;
  std::unordered_map<State, TokenSet> masks_;
};

Matcher::Matcher(const Grammar& grammar, const TokenTrie& trie) : parts_(std::make_unique<Parts>(grammar, trie)) {}

Matcher::~Matcher() = default;

bool Matcher::allows(Token token) { return parts_->renewed().after_token(token) != kDead; }

void Matcher::mask(std::span<float> logits) { parts_->renewed().allowed().ban_others(logits); }

void Matcher::accept(Token token) {
  const State next = parts_->renewed().after_token(token);
  if (next == kDead) fail("the grammar does not allow token {} here", token);
  parts_->state = next;
}

bool Matcher::accept_text(std::string_view bytes) {
  const State next = parts_->renewed().after_text(bytes);
  if (next != kDead) parts_->state = next;
  return next != kDead;
}

bool Matcher::can_end() const { return parts_->automaton.accepts(parts_->state); }

void Matcher::restart() { parts_->state = parts_->automaton.start(); }

}  // namespace hearth::grammar
