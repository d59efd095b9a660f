#pragma once

#include <span>
#include <vector>

#include "device/program.h"

namespace hearth {

// A program for each rank of a tensor split, with about its share of every block's weights, cache and state. All hold
// the residual stream and end with the same logits; rank 0 alone exports.
std::vector<Program> shard_program(Program program, std::span<const double> shares);

}  // namespace hearth
