#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "model/split/parts.h"

namespace hearth {

// Which rank of a tensor split computes what. Whatever is not listed, every rank computes whole.
struct Cuts {
  using ByRank = std::vector<Ranges>;  // a rank with no part has no ranges

  std::map<int, ByRank> columns;       // by value id
  std::map<int, ByRank> cache_heads;   // by cache id
  std::map<int, ByRank> expert_units;  // by the id of an Experts' result: its hidden units
  std::set<int> logits;                // the values among `columns` whose parts are put side by side again
};

// Cuts each block from its first products to its last, on whole heads and on the blocks of the last one's weights. A
// block stays whole if a value inside it passes to or from another device.
Cuts choose_cuts(const Program& program, std::span<const double> shares);

}  // namespace hearth
