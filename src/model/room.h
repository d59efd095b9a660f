#pragma once

#include "model/devices.h"
#include "model/neighbours.h"

namespace hearth {

// Whether the model would be better off with the budgets `alone` than with `shared`: it would fit at all, have more of
// its weights on the GPU or in RAM, or reach the context below which fitting does not like to go.
bool gains_by_room(const Model& model, const LoadSettings& settings, const PerSide<Budget>& shared,
                   const PerSide<Budget>& alone);

// Has neighbours unloaded, one at a time, for as long as the model gains by that.
Hardware find_hardware_among(Neighbours& neighbours, const Model& model, const LoadSettings& settings);

}  // namespace hearth
