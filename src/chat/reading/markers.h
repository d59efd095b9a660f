#pragma once

#include <array>
#include <optional>
#include <string>

#include "chat/reading/symbols.h"
#include "text/vocabulary.h"

namespace hearth {

// A dialect's markers in one vocabulary. One that has a token is known by that alone, so that a model can talk about it
// in ordinary tokens. The others are known by their spelling.
class Markers {
 public:
  Markers(const Spellings& spellings, const Vocabulary& vocabulary);

  const Vocabulary& vocabulary() const { return vocabulary_; }
  const Spellings& spellings() const { return spellings_; }
  std::string_view spelling(char marker) const { return spellings_[marker_index(marker)]; }
  std::optional<Token> token(char marker) const { return tokens_[marker_index(marker)]; }

 private:
  const Vocabulary& vocabulary_;
  Spellings spellings_;
  std::array<std::optional<Token>, kMarkerCount> tokens_;
};

// Turns the tokens of an answer into symbols.
class SymbolReader {
 public:
  explicit SymbolReader(const Markers& markers) : markers_(&markers) {}

  std::string add(Token token);
  std::string finish();

  std::string pending() const { return partial_marker_ + partial_character_; }  // bytes that are not yet symbols

 private:
  void find_spellings(std::string_view text, std::string& symbols);

  const Markers* markers_;
  std::string partial_marker_, partial_character_;
};

}  // namespace hearth
