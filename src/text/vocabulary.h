#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace hearth {

class Metadata;

// The numbers are those of tokenizer.ggml.token_type.
enum class TokenKind : uint8_t { normal = 1, unknown = 2, control = 3, user_defined = 4, unused = 5, byte = 6 };

// tokenizer.ggml.model: "gpt2", "gemma4" and "llama".
enum class TokenizerModel : uint8_t { byte_level, gemma4, sentence_piece };

// Appends the bytes that `spelling` stands for in a file's tokens and merges.
void append_unspelled(std::string& bytes, std::string_view spelling, TokenizerModel model);

// The tokens of a model: their bytes, their kinds and those with a part to play.
class Vocabulary {
 public:
  explicit Vocabulary(const Metadata& metadata);

  TokenizerModel model() const { return model_; }
  int size() const { return static_cast<int>(kinds_.size()); }
  bool contains(Token token) const { return token >= 0 && token < size(); }

  // The bytes that a token stands for; a control token's spelling. Empty outside the vocabulary, because a model's
  // head may be padded beyond it.
  std::string_view piece(Token token) const {
    return contains(token) ? std::string_view(bytes_).substr(starts_[token], starts_[token + 1] - starts_[token]) : "";
  }
  // What a token adds to an answer: nothing for a control token, unless it divides the answer into parts.
  std::string_view shown_piece(Token token) const;

  TokenKind kind(Token token) const { return contains(token) ? kinds_[token] : TokenKind::unused; }
  bool is_control(Token token) const { return kind(token) == TokenKind::control || kind(token) == TokenKind::unknown; }

  std::optional<Token> bos() const { return bos_; }
  std::optional<Token> eos() const { return eos_; }
  bool wants_bos() const { return wants_bos_; }

  const std::vector<Token>& end_tokens() const { return end_tokens_; }  // each ends an answer; ascending
  const std::vector<Token>& suppressed() const { return suppressed_; }  // never to be sampled

 private:
  void read_pieces(const Metadata& metadata);
  std::optional<Token> named_token(const Metadata& metadata, std::string_view role) const;
  void find_end_tokens(const Metadata& metadata);

  TokenizerModel model_;
  std::string bytes_;             // every piece, in order
  std::vector<uint32_t> starts_;  // [size + 1], into bytes_
  std::vector<TokenKind> kinds_;
  std::optional<Token> bos_, eos_;
  bool wants_bos_ = false;
  std::vector<Token> end_tokens_, suppressed_;
};

}  // namespace hearth
