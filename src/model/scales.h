#pragma once

#include <memory>

#include "device/device.h"
#include "model/placement.h"

namespace hearth {

// A device and the memory that is free on it.
struct Budget {
  const Device* device = nullptr;  // null: there is none
  size_t bytes = 0;
  double bytes_per_second = 0;  // 0: not known
};

// A model and its companion, cut by one placement.
struct PlacedModel {
  PlacedModel(const Model& model, const Placement& placement);

  Placement placement;
  SplitProgram split, companion;
};

// Asks the devices what a model would take.
class Scales {
 public:
  // `placed` is of this model, if there is one.
  Scales(const Model& model, const PerSide<Budget>& budgets, std::shared_ptr<const PlacedModel> placed = nullptr)
      : model_(model), budgets_(budgets), placed_(std::move(placed)) {}

  const std::shared_ptr<const PlacedModel>& place(const Placement& placement);

  Footprint weigh(const Placement& placement, const Capacity& capacity, Side side);
  PerSide<Footprint> weigh(const Placement& placement, const Capacity& capacity);

 private:
  const Model& model_;
  const PerSide<Budget>& budgets_;
  std::shared_ptr<const PlacedModel> placed_;  // the latest
};

}  // namespace hearth
