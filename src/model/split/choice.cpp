// Which devices a model uses, and whether they divide its layers or its tensors.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "base/error.h"
#include "model/plan.h"
#include "model/work.h"

namespace hearth {
namespace {

constexpr double kUsualGpuBytesPerSecond = 450e9, kUsualCpuBytesPerSecond = 40e9;
constexpr double kLeastGain = 1.25;  // in generation, which makes up for slower prompts

class SplitChooser {
 public:
  SplitChooser(const Model& model, const LoadSettings& settings, const PerSide<Budget>& budgets, const LinkTimer& link)
      : model_(model), settings_(settings), budgets_(budgets), link_(link) {
    for (Side side = kGpu; side < std::ssize(budgets) && budgets[side].device != nullptr; ++side)
      sides_.push_back(side);
    std::ranges::stable_sort(sides_, std::greater(), [&](Side side) { return budgets[side].bytes; });
  }

  Plan plan() const {
    if (sides_.empty()) return plan_on(model_, settings_, budgets_, {});
    const int main = settings_.main_gpu.value_or(sides_[0] - kGpu);
    const bool is_free = !settings_.split_mode && settings_.shares.empty();
    if (settings_.split_mode == SplitMode::none || (is_free && settings_.main_gpu) || sides_.size() == 1) {
      if (main >= std::ssize(sides_))
        fail("the main GPU is number {}, but the GPUs are numbered from 0 to {}", main, sides_.size() - 1);
      return plan_on(model_, settings_, budgets_, among({kGpu + main}, false));
    }
    if (settings_.split_mode == SplitMode::tensor) {
      Plan plan = plan_on(model_, settings_, budgets_, among(sides_, true));
      if (gpus_of(plan.placement).size() > 1)
        plan.reason = fmt::format("tensor split; a sum across the devices takes {:.0f} µs", 1e6 * link_seconds(plan));
      return plan;
    }
    // CPUs in the place of GPUs were named or launched to be used.
    const bool may_leave_out = is_free && budgets_[kGpu].device->is_gpu() && settings_.cluster == nullptr;
    for (size_t count = 1; may_leave_out && count < sides_.size(); ++count) {
      const std::vector<Side> fewer(sides_.begin(), sides_.begin() + static_cast<ptrdiff_t>(count));
      std::optional<Plan> plan = try_plan(among(fewer, false));
      if (!plan || !is_complete(*plan)) continue;
      if (count > 1) return faster_mode(*plan, fewer);
      plan->reason = "no split, as one device holds every layer and the whole context";
      return *plan;
    }
    const Plan by_layer = plan_on(model_, settings_, budgets_, among(sides_, false));
    return settings_.split_mode ? by_layer : faster_mode(by_layer, sides_);
  }

 private:
  // Shares are rounded, so that a little more or less free memory changes neither them nor, with them, the text.
  Placement among(const std::vector<Side>& sides, bool by_tensor) const {
    Placement split{.shares = std::vector<double>(sides_.size()), .by_tensor = by_tensor};
    const auto most = static_cast<double>(budgets_[sides_[0]].bytes);
    for (const Side side : sides)
      split.shares[side - kGpu] = std::max(std::round(8 * static_cast<double>(budgets_[side].bytes) / most), 1.0);
    if (sides.size() == 1) split.shares[sides[0] - kGpu] = 1;
    if (sides.size() == 1 || settings_.shares.empty()) return split;
    if (std::ranges::any_of(settings_.shares | std::views::drop(sides_.size()),
                            [](double share) { return share > 0; })) {
      fail("there are {} shares, but only {} devices", settings_.shares.size(), sides_.size());
    }
    split.shares = settings_.shares;
    split.shares.resize(sides_.size());
    if (settings_.cluster != nullptr && std::ranges::count(split.shares, 0) != 0)
      fail("every rank needs a share above 0");
    return split;
  }

  std::optional<Plan> try_plan(const Placement& split) const try {
    return plan_on(model_, settings_, budgets_, split);
  } catch (const Error&) {
    return std::nullopt;
  }

  bool is_complete(const Plan& plan) const {
    const int context = settings_.context.value_or(0) != 0 ? *settings_.context : model_.facts.trained_context;
    return plan.capacity.context == context && plan.placement.cpu_moe_layers <= settings_.cpu_moe_layers &&
           (settings_.gpu_layers || plan.placement.gpu_layers > model_.facts.layers);
  }

  double link_seconds(const Plan& plan) const { return link_ ? link_(gpus_of(plan.placement)) : kUsualLinkSeconds; }

  // Of what the mode changes in a token's time: the devices read their weights one after another, or side by side.
  double reading_seconds(const Plan& plan) const {
    const SplitProgram split = split_program(model_, plan.placement);
    double seconds = 0;
    for (const Side side : gpus_of(plan.placement)) {
      const Budget& budget = budgets_[side];
      const double usual = budget.device->is_gpu() ? kUsualGpuBytesPerSecond : kUsualCpuBytesPerSecond;
      const double own = Work(split.programs[side]).generation_bytes(0) /
                         (budget.bytes_per_second > 0 ? budget.bytes_per_second : usual);
      seconds = plan.placement.by_tensor ? std::max(seconds, own) : seconds + own;
    }
    return seconds;
  }

  Plan faster_mode(Plan by_layer, const std::vector<Side>& sides) const {
    std::optional<Plan> by_tensor = try_plan(among(sides, true));
    if (!by_tensor || gpus_of(by_tensor->placement).size() < 2 ||
        by_tensor->placement.gpu_layers < by_layer.placement.gpu_layers ||
        by_tensor->placement.cpu_moe_layers > by_layer.placement.cpu_moe_layers ||
        by_tensor->capacity.context < by_layer.capacity.context / 4 * 3) {
      by_layer.reason = "layer split, as a tensor split would hold less";
      return by_layer;
    }
    if (by_layer.footprints[kHost].weights > 0) {
      by_layer.reason = "layer split, as the CPU's part takes most of the time";
      return by_layer;
    }
    try {
      const double link = link_seconds(*by_tensor);
      const double gain = reading_seconds(by_layer) / (reading_seconds(*by_tensor) + 2 * link * model_.facts.layers);
      Plan& plan = gain >= kLeastGain ? *by_tensor : by_layer;
      plan.reason = fmt::format(
          "{} split: a sum across the devices {} {:.0f} µs, so a tensor split should generate {:.1f} times as fast",
          gain >= kLeastGain ? "tensor" : "layer", link_ ? "takes" : "is assumed to take", 1e6 * link, gain);
      return plan;
    } catch (const Error& error) {
      by_layer.reason = fmt::format("layer split, as {}", error.what());
      return by_layer;
    }
  }

  const Model& model_;
  const LoadSettings& settings_;
  const PerSide<Budget>& budgets_;
  const LinkTimer& link_;
  std::vector<Side> sides_;  // most free memory first
};

}  // namespace

Plan make_plan(const Model& model, const LoadSettings& settings, const PerSide<Budget>& budgets,
               const LinkTimer& link) {
  return SplitChooser(model, settings, budgets, link).plan();
}

}  // namespace hearth
