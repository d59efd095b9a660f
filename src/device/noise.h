#pragma once

#include <cmath>
#include <cstdint>

#include "base/portable.h"
#include "base/token.h"

namespace hearth {

HEARTH_PORTABLE uint64_t mix_bits(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;  // the SplitMix64 finaliser
  x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31);
}

HEARTH_PORTABLE float uniform_noise(uint64_t seed, int position, Token token) {
  const uint64_t place = static_cast<uint64_t>(position) << 32 | static_cast<uint32_t>(token);
  const uint64_t bits = mix_bits(mix_bits(seed + 0x9e3779b97f4a7c15ULL) ^ mix_bits(place));
  return (static_cast<float>(static_cast<int32_t>(bits >> 41)) + 0.5F) * 0x1p-23F;
}

// The draw takes the surviving token with the largest logit / temperature + noise. `position` is that of the new token.
HEARTH_PORTABLE float gumbel_noise(uint64_t seed, int position, Token token) {
  return -logf(-logf(uniform_noise(seed, position, token)));
}

}  // namespace hearth
