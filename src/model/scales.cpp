#include "model/scales.h"

#include <future>

#include "model/drafters/companion.h"

namespace hearth {

PlacedModel::PlacedModel(const Model& model, const Placement& placement)
    : placement(placement), split(split_program(model, placement)) {
  if (model.companion) companion = split_program(*model.companion, companion_placement(model, placement));
}

const std::shared_ptr<const PlacedModel>& Scales::place(const Placement& placement) {
  if (placed_ && placed_->placement == placement) return placed_;
  placed_.reset();  // so that the next can use its memory
  return placed_ = std::make_shared<PlacedModel>(model_, placement);
}

Footprint Scales::weigh(const Placement& placement, const Capacity& capacity, Side side) {
  const auto measure = [&](const SplitProgram& split, const Capacity& room) {
    return split.programs[side].stages.empty() ? Footprint()
                                               : budgets_[side].device->measure(split.programs[side], room);
  };
  const PlacedModel& placed = *place(placement);
  const Footprint own = measure(placed.split, capacity);
  if (!model_.companion) return own;
  const Footprint more = measure(placed.companion, companion_capacity(model_, capacity));
  return {own.weights + more.weights, own.cache + more.cache, own.scratch + more.scratch};
}

// A GPU takes milliseconds to answer, so they are asked side by side.
PerSide<Footprint> Scales::weigh(const Placement& placement, const Capacity& capacity) {
  const Side first = place(placement)->split.first_gpu;
  std::vector<Side> sides = gpus_of(placement);
  sides.insert(sides.begin(), kHost);
  std::vector<std::future<Footprint>> answers;
  answers.reserve(sides.size());
  for (const Side side : sides) {
    answers.push_back(std::async(side > first ? std::launch::async : std::launch::deferred,
                                 [&, side] { return weigh(placement, capacity, side); }));
  }
  PerSide<Footprint> all;
  for (size_t i = 0; i < sides.size(); ++i) all[sides[i]] = answers[i].get();
  return all;
}

}  // namespace hearth
