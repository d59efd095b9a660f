#include "chat/reading/markers.h"

#include <utility>

#include "text/utf8.h"

namespace hearth {

Markers::Markers(const Spellings& spellings, const Vocabulary& vocabulary)
    : vocabulary_(vocabulary), spellings_(spellings) {
  for (Token token = 0; token < vocabulary.size(); ++token) {
    if (!vocabulary.is_control(token) && vocabulary.kind(token) != TokenKind::user_defined) continue;
    for (size_t i = 0; i < kMarkerCount; ++i) {
      if (!spellings[i].empty() && spellings[i] == vocabulary.piece(token)) tokens_[i] = token;
    }
  }
}

std::string SymbolReader::add(Token token) {
  for (size_t i = 0; i < kMarkerCount; ++i) {
    if (markers_->token(marker_at(i)) == token) return finish() + marker_at(i);
  }
  std::string text, symbols;
  partial_character_ += markers_->vocabulary().shown_piece(token);
  partial_character_ = std::string(append_complete_characters(text, partial_character_));
  find_spellings(text, symbols);
  return symbols;
}

std::string SymbolReader::finish() {
  return std::exchange(partial_marker_, {}) + valid_utf8(std::exchange(partial_character_, {}));
}

void SymbolReader::find_spellings(std::string_view text, std::string& symbols) {
  const auto begun_marker = [&]() -> std::optional<char> {
    for (size_t i = 0; i < kMarkerCount; ++i) {
      const char marker = marker_at(i);
      if (!markers_->token(marker) && markers_->spelling(marker).starts_with(partial_marker_)) return marker;
    }
    return std::nullopt;
  };
  for (const char byte : text) {
    partial_marker_ += byte;
    while (!partial_marker_.empty()) {
      const std::optional<char> marker = begun_marker();
      if (marker && markers_->spelling(*marker) != partial_marker_) break;
      symbols += marker.value_or(partial_marker_[0]);
      partial_marker_.erase(0, marker ? partial_marker_.size() : 1);
    }
  }
}

}  // namespace hearth
