#pragma once

#include "model/placement.h"
#include "model/runner.h"

// A small model that drafts for a large one. It follows the same steps over the same page numbers, so its cache and
// state are simply more bytes in each of the large one's units.
namespace hearth {

// What the companion is loaded with, if its model has this placement and capacity.
Placement companion_placement(const Model& model, const Placement& placement);
Capacity companion_capacity(const Model& model, Capacity capacity);

std::unique_ptr<Runner> pair_runners(std::unique_ptr<Runner> model, std::unique_ptr<Runner> companion,
                                     const Program& companion_program);

}  // namespace hearth
