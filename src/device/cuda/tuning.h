#pragma once

namespace hearth::cuda {

// What a benchmark may sweep. The defaults were the best on an H100. Only the number of splits changes sums.
struct Tuning {
  // The narrow product, for each block:
  int shared_kib = 112;    // at most half of what the card has, so that the next kernel fits beside it
  int ahead_kib = 112;     // of weights that are asked for before the input is known
  int release_kib = 112;   // left to multiply when the next kernel may start
  int attention_mib = 12;  // of the next product's weights that attention prefetches
  int max_splits = 64;     // of a token's attention
  bool overlap = true;     // programmatic dependent launch
  bool trace = false;      // kernels record their times
};

}  // namespace hearth::cuda
