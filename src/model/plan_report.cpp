#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "model/plan.h"

namespace hearth {
namespace {

std::string streaming_of(const Plan& plan, const std::string& gpu) {
  if (plan.streamed.empty()) return fmt::format("prompts do not stream the CPU's weights through {}", gpu);
  const auto [soonest, latest] = std::ranges::minmax(plan.streamed, {}, &StreamedRun::least_tokens);
  return fmt::format(
      "prompts of {} tokens or more stream {} MiB of the CPU's weights through {}{}", latest.least_tokens,
      mib(bytes_of(plan.streamed)), gpu,
      soonest.least_tokens < latest.least_tokens ? fmt::format(", and a part from {} on", soonest.least_tokens) : "");
}

}  // namespace

std::string share_of(Side side, const Plan& plan, const ModelFacts& facts) {
  const Placement& placement = plan.placement;
  const int all = facts.layers + 1;
  const std::vector<int> counts = layer_counts(placement);
  const bool has_all = side == kHost || placement.by_tensor;
  const int first =
      all - placement.gpu_layers + (has_all ? 0 : std::reduce(counts.begin(), counts.begin() + side - kGpu));
  const int layers = has_all ? placement.gpu_layers : counts[side - kGpu];
  std::string share = fmt::format("{} of {} layers", side == kHost ? first : layers, all);
  if (side != kHost && placement.by_tensor) {
    const double total = std::reduce(placement.shares.begin(), placement.shares.end());
    share = fmt::format("{:.0f}% of {}", 100 * placement.shares[side - kGpu] / total, share);
  }
  if (const int experts = std::min(placement.cpu_moe_layers - first, layers); experts > 0) {
    share += fmt::format(" {} the experts of {}", side == kHost ? "and" : "without", experts);
  }
  return share;
}

size_t program_bytes(const ModelFacts& facts, const Plan& plan) {
  constexpr size_t kFixed = size_t{24} << 20, kForToken = 140, kForGpu = size_t{400} << 20;
  // Log-probabilities and grammars need a copy of a step's results, and the heap keeps the room of the one before.
  const size_t results =
      2 * sizeof(float) * plan.capacity.step_outputs * (facts.embedding != 0 ? facts.embedding : facts.vocabulary);
  return kFixed + kForToken * facts.vocabulary + results + (plan.placement.gpu_layers > 0 ? kForGpu : 0);
}

std::vector<DeviceMemory> memory_of(const Plan& plan, const ModelFacts& facts, const PerSide<Budget>& budgets) {
  std::vector<Side> sides = gpus_of(plan.placement);
  sides.push_back(kHost);
  std::vector<DeviceMemory> memory;
  for (const Side side : sides) {
    const auto& [device, bytes, rate] = budgets[side];
    if (plan.footprints[side].total() == 0) continue;
    memory.push_back(
        {device->name(), device->description(), share_of(side, plan, facts), plan.footprints[side], bytes});
  }
  return memory;
}

std::vector<std::string> describe(const Plan& plan, const ModelFacts& facts, const PerSide<Budget>& budgets) {
  std::vector<std::string> lines{fmt::format("context {} (trained for {}), {} tokens a step", plan.capacity.context,
                                             facts.trained_context, plan.capacity.step_tokens)};
  if (!plan.reason.empty()) lines.push_back(plan.reason);
  const std::vector<Side> gpus = gpus_of(plan.placement);
  for (const auto& [name, description, holds, bytes, free_bytes] : memory_of(plan, facts, budgets)) {
    lines.push_back(fmt::format("{} ({}): {}; {} MiB of {} free ({} weights, {} cache, {} scratch)", name, description,
                                holds, mib(bytes.total()), free_bytes >> 20, mib(bytes.weights), mib(bytes.cache),
                                mib(bytes.scratch)));
  }
  if (plan.footprints[kHost].weights != 0 && !gpus.empty()) {
    lines.push_back(streaming_of(plan, budgets[gpus[0]].device->name()));
  }
  size_t ram = plan.footprints[kHost].total() + program_bytes(facts, plan) + plan.capacity.spill_bytes;
  for (const Side side : gpus) {
    if (!budgets[side].device->is_gpu() && !budgets[side].device->link()) ram += plan.footprints[side].total();
  }
  if (plan.capacity.running > 1 || plan.capacity.spill_bytes > 0) {
    lines.push_back(
        fmt::format("{} at once; at most {} MiB of RAM in all, of which {} for prompts that leave the cache",
                    plan.capacity.running == 1 ? "1 request" : fmt::format("{} requests", plan.capacity.running),
                    mib(ram), plan.capacity.spill_bytes >> 20));
  }
  return lines;
}

}  // namespace hearth
