#include "model/split/balance.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace hearth {

// Each try takes the layers on a device to be alike, and cuts where that fills all devices equally.
Placement balance_layers(Placement placement, const std::vector<Side>& members, const PerSide<Budget>& budgets,
                         size_t margin, const std::function<PerSide<Footprint>(const Placement&)>& measure) {
  constexpr size_t kMostTries = 5;
  Placement best = placement;
  double least_fullness = INFINITY;
  std::set<std::vector<int>> tried;
  for (std::vector<int> counts = layer_counts(placement); tried.size() < kMostTries && tried.insert(counts).second;) {
    placement.shares.assign(counts.begin(), counts.end());
    const PerSide<Footprint> footprints = measure(placement);
    std::vector<double> layers, rooms;
    double fullness = 0, all_bytes = 0, all_room = 0;
    for (const Side side : members) {
      const auto bytes = static_cast<double>(footprints[side].weights + footprints[side].cache);
      const double room =
          static_cast<double>(budgets[side].bytes) - static_cast<double>(margin + footprints[side].scratch);
      const int count = counts[side - kGpu];
      layers.insert(layers.end(), count, bytes / std::max(count, 1));
      all_bytes += bytes;
      all_room += rooms.emplace_back(std::max(room, 1.0));
      fullness = std::max(fullness, bytes / rooms.back());
    }
    if (fullness < least_fullness) best = placement;
    least_fullness = std::min(least_fullness, fullness);

    auto layer = layers.begin();
    double left = 0;
    for (size_t i = 0; i < members.size(); ++i) {
      int& count = counts[members[i] - kGpu] = 0;
      left += all_bytes * rooms[i] / all_room;
      for (; layer != layers.end() && (left > *layer / 2 || i + 1 == members.size()); ++count) left -= *layer++;
    }
  }
  return best;
}

}  // namespace hearth
