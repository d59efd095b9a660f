#include "text/tokenizer.h"

#include "base/error.h"
#include "format/model_file.h"
#include "text/merger.h"
#include "text/pre_tokenizer.h"
#include "text/shield.h"
#include "text/special_tokens.h"
#include "text/token_memo.h"

namespace hearth {
namespace {

enum class Purpose : uint8_t { plain, shielded, continuation };

}  // namespace

struct Tokenizer::Parts {
  explicit Parts(const Metadata& metadata)
      : vocabulary(metadata),
        splitting(find_splitting(metadata, vocabulary.model())),
        merger(metadata, vocabulary, splitting.whole_words),
        space_prefix(vocabulary.model() == TokenizerModel::sentence_piece &&
                     metadata.flag("tokenizer.ggml.add_space_prefix", true)) {}

  std::vector<Token> encode(std::string_view text, const SpecialTokens& specials, Purpose purpose) const {
    std::vector<Token> tokens;
    Merger::Scratch scratch;
    const PreTokenizer::Receiver merge = [&](std::string_view word) { merger.encode(word, scratch, tokens); };
    while (!text.empty()) {
      const SpecialTokens::Match special = specials.find(text);
      const std::string_view stretch = text.substr(0, special.at);
      if (!stretch.empty() && !(purpose == Purpose::shielded && memo.append(stretch, tokens))) {
        const size_t start = tokens.size();
        pre_tokenizer.split(normalize(stretch, purpose), merge);
        if (purpose == Purpose::shielded) {
          if (stretch.find(Shield::kMark) != stretch.npos) split_markers(tokens, start, scratch);
          memo.remember(stretch, std::span(tokens).subspan(start));
        }
      }
      if (special.bytes > 0) tokens.push_back(special.token);
      text.remove_prefix(special.at + special.bytes);
    }
    return tokens;
  }

  // Of the text between two special tokens.
  std::string normalize(std::string_view text, Purpose purpose) const {
    std::string bare = purpose == Purpose::shielded ? Shield::remove(std::string(text)) : std::string(text);
    if (vocabulary.model() == TokenizerModel::byte_level) return bare;
    std::string spaced(space_prefix && purpose != Purpose::continuation ? " " : "");
    append_unspelled(spaced, bare, vocabulary.model());  // to these models, U+2581 is a space
    return spaced;
  }

  // Merging can arrive at a user-defined token that a shield had broken up.
  void split_markers(std::vector<Token>& tokens, size_t start, Merger::Scratch& scratch) const {
    const std::vector<Token> merged(tokens.begin() + static_cast<std::ptrdiff_t>(start), tokens.end());
    tokens.resize(start);
    for (const Token token : merged) {
      const std::string_view piece = vocabulary.piece(token);
      if (vocabulary.kind(token) == TokenKind::user_defined && looks_like_a_marker(piece)) {
        for (const std::string_view part : {piece.substr(0, 1), piece.substr(1)}) merger.encode(part, scratch, tokens);
      } else {
        tokens.push_back(token);
      }
    }
  }

  Vocabulary vocabulary;
  Splitting splitting;
  Merger merger;
  bool space_prefix;
  PreTokenizer pre_tokenizer{splitting.patterns};
  SpecialTokens user_defined{vocabulary, {TokenKind::user_defined}};
  SpecialTokens all_specials{vocabulary, {TokenKind::user_defined, TokenKind::control, TokenKind::unknown}};
  mutable TokenMemo memo;
};

Tokenizer::Tokenizer(const ModelFile& file) : parts_(std::make_unique<Parts>(file.metadata)) {}

Tokenizer::~Tokenizer() = default;

const Vocabulary& Tokenizer::vocabulary() const { return parts_->vocabulary; }

std::vector<Token> Tokenizer::encode(std::string_view text, Controls controls) const {
  return parts_->encode(text, controls == Controls::as_tokens ? parts_->all_specials : parts_->user_defined,
                        Purpose::plain);
}

void Tokenizer::add_bos(std::vector<Token>& tokens) const {
  if (vocabulary().wants_bos() && (tokens.empty() || tokens[0] != vocabulary().bos())) {
    tokens.insert(tokens.begin(), *vocabulary().bos());
  }
}

std::vector<Token> Tokenizer::encode_shielded(std::string_view text) const {
  return parts_->encode(text, parts_->all_specials, Purpose::shielded);
}

std::vector<Token> Tokenizer::encode_continuation(std::string_view text) const {
  return parts_->encode(text, parts_->all_specials, Purpose::continuation);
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
