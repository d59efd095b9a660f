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
  DraftPolicy drafting;
  int context = 0;           // the most that one request may use; 0: the runner's whole context
  int checkpoints = 8;       // that one conversation keeps
  bool cache_prompt = true;  // false: no request reuses another's work
  // An answer that fills the context goes on without the older half of it, apart from the first `keep` tokens.
  bool context_shift = false;
  int keep = 0;  // -1: the prompt
};

}  // namespace hearth
