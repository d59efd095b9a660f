#pragma once

#include <span>

#include "base/error.h"
#include "base/portable.h"
#include "model/runner.h"
#include "model/scales.h"
#include "model/settings.h"
#include "model/streaming.h"

namespace hearth {

constexpr double kUsualLinkSeconds = 25e-6;

struct Plan {
  Placement placement;
  Capacity capacity;
  PerSide<Footprint> footprints;
  std::vector<StreamedRun> streamed;
  std::shared_ptr<const PlacedModel> placed;
  std::string reason;                       // for the split, where there was a choice of devices
  double link_seconds = kUsualLinkSeconds;  // for a sum in a tensor split
};

// Says what would fit.
class Misfit : public Error {
 public:
  Misfit(const std::string& message, Plan least) : Error(message), plan(std::make_shared<Plan>(std::move(least))) {}

  std::shared_ptr<const Plan> plan;  // the least that was tried
};

inline size_t mib(size_t bytes) { return ceil_div(bytes, size_t{1} << 20); }

inline size_t gpu_bytes(const PerSide<Footprint>& footprints) {
  size_t bytes = 0;
  for (const Footprint& footprint : std::span(footprints).subspan(kGpu)) bytes += footprint.total();
  return bytes;
}

// Seconds that the sides take to add up a token's results. Fails if they cannot. Empty: a usual figure is assumed.
using LinkTimer = std::function<double(const std::vector<Side>&)>;

// Chooses what `settings` leaves open. If the rest does not fit, fails and names what would.
Plan make_plan(const Model& model, const LoadSettings& settings, const PerSide<Budget>& budgets,
               const LinkTimer& link = {});

// Likewise, with the devices and the mode of `split`. In a layer split its shares are only a start, unless the user
// gave them.
Plan plan_on(const Model& model, const LoadSettings& settings, const PerSide<Budget>& budgets, const Placement& split);

// A model's plan with room added for the drafter of `drafted`, if that takes no layer and no context away.
std::optional<Plan> plan_free_drafter(const Plan& plain, const Model& drafted, const LoadSettings& settings,
                                      const PerSide<Budget>& budgets);

// Up to the trained length, with the layers where the plan has them and the CPU's weights in RAM; 0 if there is none.
int largest_context(const Model& model, const Plan& plan, LoadSettings settings, const PerSide<Budget>& budgets);

// Bytes of the matrices that the CPU multiplies and RAM does not hold.
size_t weights_left_in_file(const Plan& plan);

// Of RAM, beside the devices' own: the program, the vocabulary, buffers for loading and requests under way.
size_t program_bytes(const ModelFacts& facts, const Plan& plan);

// For each device in use, the host last.
std::vector<DeviceMemory> memory_of(const Plan& plan, const ModelFacts& facts, const PerSide<Budget>& budgets);

// Such as "17 of 41 layers".
std::string share_of(Side side, const Plan& plan, const ModelFacts& facts);

// A line for the context, one for each device in use, and others on streaming and on requests where those apply.
std::vector<std::string> describe(const Plan& plan, const ModelFacts& facts, const PerSide<Budget>& budgets);

}  // namespace hearth
