#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/vocabulary.h"

namespace hearth {

constexpr Token kNoToken = -1;

// Finds the token of some bytes, among those that plain text may become. One flat table, because start-up time counts:
// a node-based map of 262,144 strings takes several times as long to fill.
class PieceIndex {
 public:
  explicit PieceIndex(const Vocabulary& vocabulary);

  Token find(std::string_view piece) const { return slots_[slot_of(piece, hash_of(piece))].token; }

 private:
  struct Slot {
    uint32_t hash = 0;
    Token token = kNoToken;
  };

  // FNV-1a: pieces average six bytes, for which a call to std::hash costs more than this loop.
  static uint32_t hash_of(std::string_view piece) {
    uint32_t hash = 2166136261;
    for (const uint8_t byte : piece) hash = (hash ^ byte) * 16777619;
    return hash ^ hash >> 16;
  }

  // The piece's slot, or the empty one where it would be.
  size_t slot_of(std::string_view piece, uint32_t hash) const {
    for (size_t at = hash;; ++at) {
      at &= slots_.size() - 1;
      const Slot& slot = slots_[at];
      if (slot.token == kNoToken || (slot.hash == hash && vocabulary_.piece(slot.token) == piece)) return at;
    }
  }

  const Vocabulary& vocabulary_;
  std::vector<Slot> slots_;  // a power of two of them, at most half in use
};

}  // namespace hearth
