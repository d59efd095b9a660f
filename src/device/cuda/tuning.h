#pragma once

namespace hearth::cuda {

// What a benchmark may sweep. The defaults were the best on an H100. Only the number of splits changes sums.
struct Tuning {
  // The narrow product, for each block:
  int shared_kib = 120;   // at most
  int ahead_kib = 112;    // of weights that are asked for before the input is known
  int release_kib = 160;  // left to multiply when the next kernel may start
  int mixer_ahead_kib = 112;  // the same after attention or the delta rule, during which memory is idle
  int max_splits = 64;    // of a token's attention
  int pace = 0;
  int early_kib = 200;
  int stash = 4;
  bool overlap = true;    // programmatic dependent launch
  bool trace = false;     // kernels record their times
};

}  // namespace hearth::cuda
