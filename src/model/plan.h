#pragma once

#include "device/device.h"
#include "model/settings.h"
#include "model/streaming.h"

namespace hearth {

// A device and the memory that is free on it.
struct Budget {
  const Device* device = nullptr;  // null: there is none
  size_t bytes = 0;
};

struct Plan {
  Placement placement;
  Capacity capacity;
  PerSide<Footprint> footprints;
  std::vector<StreamedRun> streamed;
};

// Chooses what `settings` leaves open. If the rest does not fit, fails and names what would.
Plan make_plan(const Model& model, const LoadSettings& settings, const PerSide<Budget>& budgets);

// The plan of `model` with room added for the drafter of `drafted`, if that takes nothing away.
std::optional<Plan> plan_free_drafter(const Model& model, const Model& drafted, const LoadSettings& settings,
                                      const PerSide<Budget>& budgets);

// A line for the context, one for each device in use, and others on streaming and on requests where those apply.
std::vector<std::string> describe(const Plan& plan, const ModelFacts& facts, const PerSide<Budget>& budgets);

}  // namespace hearth
