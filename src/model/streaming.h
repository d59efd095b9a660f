#pragma once

#include "model/placement.h"

namespace hearth {

// Round figures for a desktop. Timing the machine instead would make the text depend on its load.
constexpr double kCopiedBytesPerSecond = 10e9;
constexpr double kHostWeightsPerSecond = 500e9;

// Consecutive products on the host, with the residual sums among them, that a long prompt runs on the GPU.
struct StreamedRun {
  size_t first_op = 0, end_op = 0;
  size_t bytes = 0;      // of weights
  double work = 0;       // weights that a token multiplies
  int least_tokens = 0;  // that repay the copy
};

// Attention and recurrent operations stay with their cache and state, and a run never mixes experts with dense
// products, which repay their copy far sooner.
std::vector<StreamedRun> streamed_runs(const Model& model, const Placement& placement);

size_t bytes_of(const std::vector<StreamedRun>& runs);

// The host's time that they save a prompt of that length, for each token.
double seconds_saved(const std::vector<StreamedRun>& runs, int tokens);

}  // namespace hearth
