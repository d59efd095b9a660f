#include "text/tokenizer.h"

#include "base/error.h"
#include "format/model_file.h"
#include "text/merger.h"
#include "text/pre_tokenizer.h"
#include "text/special_tokens.h"
#include "text/utf8.h"

namespace hearth {
namespace {

// Goes after the first byte of a control token's spelling. It is never part of UTF-8, so no text can forge it.
constexpr char kShield = '\xFF';

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(const Metadata& metadata)
      : vocabulary(metadata),
        splitting(find_splitting(metadata, vocabulary.model())),
        merger(metadata, vocabulary, splitting.whole_words),
        space_prefix(vocabulary.model() == TokenizerModel::sentence_piece &&
                     metadata.flag("tokenizer.ggml.add_space_prefix", true)) {}

  std::vector<Token> encode(std::string_view text, const SpecialTokens& specials, bool shielded) const {
    std::vector<Token> tokens;
    Merger::Scratch scratch;
    const PreTokenizer::Receiver merge = [&](std::string_view word) { merger.encode(word, scratch, tokens); };
    while (!text.empty()) {
      const SpecialTokens::Match special = specials.find(text);
      if (special.at > 0) pre_tokenizer.split(normalize(text.substr(0, special.at), shielded), merge);
      if (special.bytes > 0) tokens.push_back(special.token);
      text.remove_prefix(special.at + special.bytes);
    }
    return tokens;
  }

  // Of the text between two special tokens.
  std::string normalize(std::string_view text, bool shielded) const {
    std::string bare(text);
    if (shielded) std::erase(bare, kShield);
    if (vocabulary.model() == TokenizerModel::byte_level) return bare;
    std::string spaced(space_prefix ? " " : "");
    append_unspelled(spaced, bare, vocabulary.model());  // to these models, U+2581 is a space
    return spaced;
  }

  Vocabulary vocabulary;
  Splitting splitting;
  Merger merger;
  bool space_prefix;
  PreTokenizer pre_tokenizer{splitting.patterns};
  SpecialTokens user_defined{vocabulary, {TokenKind::user_defined}};
  SpecialTokens controls{vocabulary, {TokenKind::control, TokenKind::unknown}};
  SpecialTokens all_specials{vocabulary, {TokenKind::user_defined, TokenKind::control, TokenKind::unknown}};
};

Tokenizer::Tokenizer(const ModelFile& file) : parts_(std::make_unique<Parts>(file.metadata)) {}

Tokenizer::~Tokenizer() = default;

const Vocabulary& Tokenizer::vocabulary() const { return parts_->vocabulary; }

std::vector<Token> Tokenizer::encode(std::string_view text, Controls controls) const {
  return parts_->encode(text, controls == Controls::as_tokens ? parts_->all_specials : parts_->user_defined, false);
}

void Tokenizer::add_bos(std::vector<Token>& tokens) const {
  if (vocabulary().wants_bos() && (tokens.empty() || tokens[0] != vocabulary().bos())) {
    tokens.insert(tokens.begin(), *vocabulary().bos());
  }
}

std::string Tokenizer::shield(std::string_view text) const {
  const std::string valid = valid_utf8(text);
  std::string shielded;
  for (std::string_view rest = valid;;) {
    const SpecialTokens::Match control = parts_->controls.find(rest);
    shielded += rest.substr(0, control.at + 1);
    if (control.bytes == 0) return shielded;
    shielded += kShield;
    rest.remove_prefix(control.at + 1);  // another may begin inside this one
  }
}

std::string Tokenizer::unshield(std::string text) {
  std::erase(text, kShield);
  return text;
}

std::vector<Token> Tokenizer::encode_shielded(std::string_view text) const {
  return parts_->encode(text, parts_->all_specials, true);
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string text;
  for (const Token token : tokens) {
    if (!vocabulary().contains(token)) fail("token {} is outside the vocabulary of {}", token, vocabulary().size());
    text += vocabulary().piece(token);
  }
  return text;
}

}  // namespace hearth
