#pragma once

namespace hearth::cuda {

// What a benchmark may sweep. The defaults were the best on an H100. Only the number of splits changes sums.
struct Tuning {
  // The narrow product, for each block. Asking for more weights early delays the loads of the input.
  int shared_kib = 146;
  int early_kib = 80;     // of weights that are copied before the input is known
  int ahead_kib = 100;    // the same, with those that only reach the L2 cache
  int release_kib = 160;  // left to multiply when the next kernel may start
  int max_splits = 64;    // of a token's attention
  bool overlap = true;    // programmatic dependent launch
  bool trace = false;     // kernels record their times
};

}  // namespace hearth::cuda
