#pragma once

namespace hearth::cuda {

// What a benchmark may sweep. The defaults were the best on an H100. Only the counts of blocks and splits change sums.
struct Tuning {
  int blocks_per_multiprocessor = 1;  // of the narrow product
  int prefetch_bytes = 7000;          // see NarrowArgs
  int release_bytes = 7000;
  int max_splits = 64;  // of a token's attention
  bool overlap = true;  // programmatic dependent launch
  bool trace = false;   // kernels record their times
};

}  // namespace hearth::cuda
