#pragma once

#include "model/plan.h"

namespace hearth {

// The placement with its layers so divided among `members` that the fullest is as empty as a few tries can make it.
Placement balance_layers(Placement placement, const std::vector<Side>& members, const PerSide<Budget>& budgets,
                         size_t margin, const std::function<PerSide<Footprint>(const Placement&)>& measure);

}  // namespace hearth
