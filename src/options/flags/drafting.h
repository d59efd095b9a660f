#pragma once

#include <optional>

#include "options/flags/model.h"

namespace hearth {

struct Options;

struct DraftingOptions {
  // What --spec-type has named.
  struct Types {
    bool own = false;    // an MTP block or an assistant
    bool model = false;  // any small model
    bool suffixes = false;
  };

  std::optional<Types> types;
  std::optional<ModelSource> drafter;
};

// Turns them into load settings and the engine's policy, once all flags are read. The drafter is not yet located.
void settle_drafting(Options& options);

}  // namespace hearth
