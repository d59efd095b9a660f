#pragma once

#include <cstdint>
#include <vector>

namespace hearth {

// cache_code.h describes each.
enum class CacheType : uint8_t { f16, bf16, f32, q8_0, q5_0, iq4_nl, q4_0, turbo4, turbo3, turbo2 };

// One layer's keys and values, in pages. With a window, they live in the pool of window pages.
struct KvCache {
  int heads = 0;
  int head_size = 0;  // a multiple of 32, at most 512
  int window = 0;     // a query at p sees keys j with p - j < window; 0: all
  CacheType key_type = CacheType::f16;
  CacheType value_type = CacheType::f16;

  // If there is a `key_weight`, only the pairs (j, j + head_size / 2) with j < turning_pairs rotate. In the other
  // channels a key is its value times that weight, so a device may store them once.
  int turning_pairs = 0;          // a multiple of 32
  std::vector<float> key_weight;  // [head_size], or empty

  // Quantised keys are stored less a centre and times a gain, which changes only how they round. A page's centre is
  // `centre` rotated to the page's middle. Position 0, whose key is unlike the others, has `first_centre`. In a channel
  // that is stored once, a centre is the value's and there is no gain.
  std::vector<float> centre, first_centre, gain;  // [heads][head_size], or empty
};

}  // namespace hearth
