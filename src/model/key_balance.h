#pragma once

#include "device/program.h"

namespace hearth {

// Of keys and queries after their norms and before rotation, for each channel of each key head. In a channel that is
// stored once, the value stands for the key.
struct KeyMoments {
  explicit KeyMoments(const KvCache& cache)
      : first(static_cast<size_t>(cache.heads) * cache.head_size),
        mean(first),
        key_squares(first),
        query_squares(first) {}

  std::vector<float> first;  // the key at position 0, which the others leave out
  std::vector<float> mean, key_squares, query_squares;
};

// Sets the cache's centres and gains. Rounding leaves an error in a score that is in proportion to the length of the
// stored key times that of the query, and these make that product least.
void balance_keys(KvCache& cache, const Rope& rope, const KeyMoments& moments);

// Whether the cache stores this channel once, for both the key and the value.
bool is_stored_once(const KvCache& cache, int channel);

}  // namespace hearth
