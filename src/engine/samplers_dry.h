#pragma once

#include <span>
#include <vector>

#include "engine/samplers.h"

namespace hearth {

// DRY ("don't repeat yourself"): a bias against each token that would lengthen a repetition of something earlier in
// the window. Linear in the window. `settings` has every field set.
std::vector<LogitBias> dry_biases(std::span<const Token> history, const SamplingSettings& settings,
                                  const TokenText& text);

}  // namespace hearth
