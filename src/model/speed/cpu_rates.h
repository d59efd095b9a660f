#pragma once

#include <array>

#include "device/kv_cache.h"
#include "format/weight_type.h"

namespace hearth {

// Seconds that this CPU's kernels take for one unit of each kind of work, with their data in its caches.
struct CpuRates {
  struct Weights {
    double generated = 0, prompt = 0;  // for a weight and a token
    double growth = 1;                 // bytes in RAM for each in the file
  };
  struct Keys {
    double stored = 0;                 // for a number of a key and of its value, in generation
    double generated = 0, prompt = 0;  // and for each query head that reads them
  };

  double byte = 0;                             // of weights that come from RAM
  double operation = 0;                        // beside its work
  double generated_cell = 0, prompt_cell = 0;  // of the delta rule's state
  std::array<Weights, static_cast<size_t>(WeightType::MXFP4) + 1> weights;
  std::array<Keys, static_cast<size_t>(CacheType::turbo2) + 1> keys;
};

// Runs the real operations on made-up sizes, for about three seconds.
CpuRates measure_cpu_rates(int threads);

}  // namespace hearth
