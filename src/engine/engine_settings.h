#pragma once

#include <cstddef>
#include <optional>

namespace hearth {

// How the engine guesses. Which model drafts, if any, is settled at load.
struct DraftPolicy {
  bool match_suffixes = true;  // guess what followed the same tokens earlier in the request
  bool insist = false;         // the user named a drafter: it drafts even where that costs time
  std::optional<int> most;     // guesses in a round; unset: as many as pay
  int least = 0;               // a shorter draft is dropped
};

struct EngineSettings {
  size_t cache_ram = size_t{8192} << 20;  // bytes of host memory for prefixes that leave the device's cache
  DraftPolicy drafting;
};

}  // namespace hearth
