#include "text/piece_index.h"

#include <bit>

namespace hearth {

PieceIndex::PieceIndex(const Vocabulary& vocabulary)
    : vocabulary_(vocabulary), slots_(std::bit_ceil(2 * static_cast<size_t>(vocabulary.size()))) {
  for (const TokenKind kind : {TokenKind::user_defined, TokenKind::normal}) {  // of equal pieces the last one counts
    for (Token token = 0; token < vocabulary.size(); ++token) {
      if (vocabulary.kind(token) != kind) continue;
      const std::string_view piece = vocabulary.piece(token);
      const uint32_t hash = hash_of(piece);
      slots_[slot_of(piece, hash)] = {hash, token};
    }
  }
}

}  // namespace hearth
