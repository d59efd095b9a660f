#pragma once

#include "model/plan.h"
#include "model/runner.h"

namespace hearth {

// Loads a model as planned. A side that the placement does not use needs no device.
std::unique_ptr<Runner> make_staged_runner(const Model& model, const Placement& placement, const Capacity& capacity,
                                           PerSide<std::unique_ptr<Device>> devices);

}  // namespace hearth
