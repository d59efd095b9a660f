#pragma once

#include "model/plan.h"
#include "model/runner.h"

namespace hearth {

// Loads a model as planned, with its companion if it has one. A side that the placement does not use needs no device.
std::unique_ptr<Runner> make_staged_runner(const Model& model, const Placement& placement, const Capacity& capacity,
                                           PerSide<std::shared_ptr<Device>> devices,
                                           std::vector<DeviceMemory> memory = {});

void resolve_last_pick(Span& span, Token picked);

}  // namespace hearth
