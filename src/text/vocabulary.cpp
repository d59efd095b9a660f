#include "text/vocabulary.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "base/error.h"
#include "format/metadata.h"
#include "text/pre_tokenizer.h"
#include "text/utf8.h"

namespace hearth {
namespace {

// Files do not list the tokens that end an answer, so these are known by their spelling.
constexpr std::string_view kEndSpellings[] = {
    "<|eot_id|>", "<|eom_id|>",    "<|end_of_text|>", "<|endoftext|>", "<|im_end|>",       "<|end|>",     "<|return|>",
    "<|call|>",   "<end_of_turn>", "<eos>",           "<turn|>",       "<|tool_response>", "</s>",        "<|fim_pad|>",
    "<fim_pad>",  "<fim-pad>",     "<|fim_repo|>",    "<|repo_name|>", "<reponame>",       "<|file_sep|>"};

// gpt-oss writes several messages in one answer, with these between them.
constexpr std::string_view kDividers[] = {"<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>"};

// GPT-2's alphabet: a printable byte stands for itself, and the others are numbered from U+0100.
constexpr auto kByteOfLetter = [] {
  std::array<int16_t, 0x144> bytes{};
  bytes.fill(-1);
  size_t next = 0x100;
  for (int16_t byte = 0; byte < 0x100; ++byte) {
    const bool printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[printable ? byte : next++] = byte;
  }
  return bytes;
}();

TokenizerModel read_model(const Metadata& metadata) {
  const std::string_view name = metadata.text("tokenizer.ggml.model");
  if (name == "gpt2") return TokenizerModel::byte_level;
  if (name == "gemma4") return TokenizerModel::gemma4;
  if (name == "llama") return TokenizerModel::sentence_piece;
  fail("the tokenizer {:?} is not supported; gpt2, gemma4 and llama are", name);
}

// Of a spelling such as <0x0A>.
std::optional<char> spelled_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x")) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5]) return std::nullopt;
  return static_cast<char>(byte);
}

}  // namespace

void append_unspelled(std::string& bytes, std::string_view spelling, TokenizerModel model) {
  while (!spelling.empty()) {
    const Character next = first_character(spelling);
    if (model == TokenizerModel::byte_level && next.code < kByteOfLetter.size() && kByteOfLetter[next.code] >= 0) {
      bytes += static_cast<char>(kByteOfLetter[next.code]);
    } else if (model != TokenizerModel::byte_level && next.code == U'▁') {
      bytes += ' ';
    } else {
      for (const char byte : spelling.substr(0, next.bytes)) bytes += byte;
    }
    spelling.remove_prefix(next.bytes);
  }
}

Vocabulary::Vocabulary(const Metadata& metadata) : model_(read_model(metadata)) {
  read_pieces(metadata);
  bos_ = named_token(metadata, "bos");
  eos_ = named_token(metadata, "eos");
  const bool by_default = model_ != TokenizerModel::byte_level || find_splitting(metadata, model_).adds_bos;
  // Gemma 4 writes nonsense without a BOS, and some of its files say that it wants none.
  wants_bos_ = bos_ && (model_ == TokenizerModel::gemma4 || metadata.flag("tokenizer.ggml.add_bos_token", by_default));
  find_end_tokens(metadata);
  for (const int64_t token : metadata.integers("tokenizer.ggml.suppress_tokens")) {
    if (token >= 0 && token < size()) suppressed_.push_back(static_cast<Token>(token));
  }
}

std::string_view Vocabulary::shown_piece(Token token) const {
  const bool hidden = is_control(token) ? std::ranges::count(kDividers, piece(token)) == 0 ||
                                              std::ranges::binary_search(end_tokens_, token)
                                        : kind(token) == TokenKind::unused;
  return hidden ? "" : piece(token);
}

void Vocabulary::read_pieces(const Metadata& metadata) {
  const auto spellings = metadata.texts("tokenizer.ggml.tokens");
  const auto types = metadata.integers("tokenizer.ggml.token_type");
  if (spellings.empty()) fail("the model has no vocabulary: tokenizer.ggml.tokens is missing");
  if (!types.empty() && types.size() != spellings.size()) {
    fail("tokenizer.ggml.token_type has {} entries for {} tokens", types.size(), spellings.size());
  }
  kinds_.reserve(spellings.size());
  starts_.reserve(spellings.size() + 1);
  starts_.push_back(0);
  for (size_t i = 0; i < spellings.size(); ++i) {
    auto kind = types.empty() || types[i] < 1 || types[i] > 6 ? TokenKind::normal : static_cast<TokenKind>(types[i]);
    if (const auto byte = model_ == TokenizerModel::byte_level ? std::nullopt : spelled_byte(spellings[i])) {
      kind = TokenKind::byte;
      bytes_ += *byte;
    } else if (kind == TokenKind::normal) {
      append_unspelled(bytes_, spellings[i], model_);
    } else {
      bytes_ += spellings[i];
    }
    if (bytes_.size() > UINT32_MAX) fail("the vocabulary is larger than 4 GiB");
    kinds_.push_back(kind);
    starts_.push_back(static_cast<uint32_t>(bytes_.size()));
  }
}

std::optional<Token> Vocabulary::named_token(const Metadata& metadata, std::string_view role) const {
  const int64_t token = metadata.integer("tokenizer.ggml." + std::string(role) + "_token_id", -1);
  return token >= 0 && token < size() ? std::optional(static_cast<Token>(token)) : std::nullopt;
}

void Vocabulary::find_end_tokens(const Metadata& metadata) {
  for (Token token = 0; token < size(); ++token) {
    const std::string_view spelling = piece(token);
    if (!spelling.starts_with('<') || std::ranges::count(kEndSpellings, spelling) == 0) continue;
    // To Qwen and Gemma 4 this is an HTML tag.
    if (spelling == "</s>" && (!is_control(token) || model_ == TokenizerModel::gemma4)) {
      kinds_[token] = TokenKind::normal;
    } else {
      kinds_[token] = TokenKind::control;
      end_tokens_.push_back(token);
    }
  }
  if (std::ranges::any_of(end_tokens_, [&](Token token) { return piece(token) == "<|return|>"; })) {
    std::erase_if(end_tokens_, [&](Token token) { return piece(token) == "<|end|>"; });
  }
  for (const std::string_view role : {"eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"}) {
    if (const auto token = named_token(metadata, role)) end_tokens_.push_back(*token);
  }
  std::ranges::sort(end_tokens_);
  end_tokens_.erase(std::unique(end_tokens_.begin(), end_tokens_.end()), end_tokens_.end());
}

}  // namespace hearth
