#include "model/room.h"

#include <algorithm>

#include "base/error.h"

namespace hearth {
namespace {

std::optional<Plan> plan_if_it_fits(const Model& model, const LoadSettings& settings, const PerSide<Budget>& budgets) {
  try {
    return make_plan(model, settings, budgets);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

bool gains_by_room(const Model& model, const LoadSettings& settings, const PerSide<Budget>& shared,
                   const PerSide<Budget>& alone) {
  const std::optional<Plan> best = plan_if_it_fits(model, settings, alone);
  if (!best) return false;
  const std::optional<Plan> now = plan_if_it_fits(model, settings, shared);
  return !now || now->placement.gpu_layers < best->placement.gpu_layers ||
         now->placement.cpu_moe_layers > best->placement.cpu_moe_layers ||
         now->footprints[kHost].weights < best->footprints[kHost].weights ||
         now->capacity.context < std::min(best->capacity.context, settings.fit_context);
}

Hardware find_hardware_among(Neighbours& neighbours, const Model& model, const LoadSettings& settings) {
  for (;; neighbours.make_room()) {
    const auto [planned, untouched] = neighbours.holdings();
    // A card that is nearly full cannot even be opened.
    if (planned.gpu_bytes != 0 && wants_gpu(settings) && find_gpus().usable.empty()) continue;
    const size_t free = std::max(available_memory(), untouched + 1) - untouched;
    Hardware shared = find_hardware(settings, free);
    if (planned.gpu_bytes + planned.host_bytes == 0) return shared;
    Hardware alone = find_hardware({.threads = settings.threads, .gpu_layers = 0}, free + planned.host_bytes);
    // Which card a neighbour is on is not known, so each card is taken to hold an equal part.
    const auto gpus =
        static_cast<Side>(std::ranges::count_if(shared.devices, [](const auto& each) { return each != nullptr; })) -
        kGpu;
    for (Side side = kGpu; side <= gpus; ++side) {
      alone.budgets[side] = shared.budgets[side];
      alone.budgets[side].bytes += planned.gpu_bytes / gpus;
    }
    if (!gains_by_room(model, settings, shared.budgets, alone.budgets)) return shared;
  }
}

}  // namespace hearth
