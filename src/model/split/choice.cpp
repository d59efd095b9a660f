// Which devices a model uses, and whether they divide its layers or its tensors.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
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
      : model_(model), settings_(settings), budgets_(budgets), link_(link), work_(model.program) {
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
      if (gpus_of(plan.placement).size() < 2) return plan;
      plan.link_seconds = link_seconds(plan.placement);
      plan.reason = "tensor split; " + link_text(plan.link_seconds);
      return plan;
    }
    // CPUs in the place of GPUs were named or launched to be used.
    const bool may_leave_out = is_free && budgets_[kGpu].device->is_gpu() && settings_.cluster == nullptr;
    for (size_t count = 1; may_leave_out && count < sides_.size(); ++count) {
      const std::vector<Side> fewer(sides_.begin(), sides_.begin() + static_cast<ptrdiff_t>(count));
      if (!may_hold(fewer, wanted_context())) continue;
      std::optional<Plan> plan = try_plan(among(fewer, false));
      if (!plan || !is_complete(*plan)) continue;
      if (count > 1) return faster_mode(fewer, plan);
      plan->reason = "no split, as one device holds every layer and the whole context";
      return *plan;
    }
    return settings_.split_mode ? plan_on(model_, settings_, budgets_, among(sides_, false)) : faster_mode(sides_);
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

  int wanted_context() const {
    return settings_.context.value_or(0) != 0 ? *settings_.context : model_.facts.trained_context;
  }

  bool is_complete(const Plan& plan) const {
    return plan.capacity.context == wanted_context() && plan.placement.cpu_moe_layers <= settings_.cpu_moe_layers &&
           (settings_.gpu_layers || plan.placement.gpu_layers > model_.facts.layers);
  }

  // False if the matrices and keys alone, at no more than 16 bits a number, are too much. That saves making a plan.
  bool may_hold(const std::vector<Side>& sides, int context) const {
    if (settings_.gpu_layers.value_or(kAllLayers) <= model_.facts.layers || settings_.cpu_moe_layers > 0 ||
        !settings_.tensor_rules.empty() || settings_.cache_on_host || model_.first_draft_op)
      return true;
    double spare = 0;
    for (const Side side : sides) spare += static_cast<double>(budgets_[side].bytes);
    for (const Work::Matrix& matrix : work_.matrices)
      spare -= matrix.all_bytes * std::min(2 * matrix.weights / matrix.bytes, 1.0);
    for (const KvCache& cache : model_.program.caches) {
      const double for_key = std::min(Work::Reading{cache}.bytes_for_key(), 4.0 * cache.heads * cache.head_size);
      spare -= cache.window == 0 ? for_key * context : 0;
    }
    return spare > 0;
  }

  double link_seconds(const Placement& split) const { return link_ ? link_(gpus_of(split)) : kUsualLinkSeconds; }

  std::string link_text(double seconds) const {
    return fmt::format("a sum across the devices {} {:.0f} µs", link_ ? "takes" : "is assumed to take", 1e6 * seconds);
  }

  // The devices read their shares of the weights side by side and add up their results, or one after another.
  double tensor_gain(const Placement& split, double link) const {
    const double bytes = work_.generation_bytes(0) / std::reduce(split.shares.begin(), split.shares.end());
    double longest = 0, all = 0;
    for (const Side side : gpus_of(split)) {
      const Budget& budget = budgets_[side];
      const double usual = budget.device->is_gpu() ? kUsualGpuBytesPerSecond : kUsualCpuBytesPerSecond;
      const double own =
          bytes * split.shares[side - kGpu] / (budget.bytes_per_second > 0 ? budget.bytes_per_second : usual);
      longest = std::max(longest, own);
      all += own;
    }
    return all / (longest + 2 * link * model_.facts.layers);
  }

  // Makes the plan of a mode only if it may be taken.
  Plan faster_mode(const std::vector<Side>& sides, std::optional<Plan> by_layer = {}) const {
    const auto layer_plan = [&]() -> Plan& {
      return by_layer ? *by_layer : by_layer.emplace(plan_on(model_, settings_, budgets_, among(sides, false)));
    };
    const auto layers_as = [&](const std::string& reason) {
      Plan& plan = layer_plan();
      plan.reason =
          "layer split" + (plan.footprints[kHost].weights > 0 ? ", as the CPU's part takes most of the time" : reason);
      return plan;
    };
    constexpr const char* kHoldsLess = ", as a tensor split would hold less";
    Placement split = among(sides, true);
    split.gpu_layers = 1;
    if (gpus_of(split).size() < 2 || !may_hold(sides, 0)) return layers_as(kHoldsLess);
    double link = 0;
    try {
      link = link_seconds(split);
    } catch (const Error& error) {
      return layers_as(fmt::format(", as {}", error.what()));
    }
    const double gain = tensor_gain(split, link);
    const std::string reason =
        fmt::format(": {}, so a tensor split should generate {:.1f} times as fast", link_text(link), gain);
    if (gain < kLeastGain) return layers_as(reason);

    std::optional<Plan> plan = try_plan(split);
    if (!plan || gpus_of(plan->placement).size() < 2 || plan->footprints[kHost].weights > 0)
      return layers_as(kHoldsLess);
    const int context = plan->capacity.context;
    if (context < std::min(wanted_context(), settings_.fit_context) && context < layer_plan().capacity.context / 4 * 3)
      return layers_as(kHoldsLess);
    plan->reason = "tensor split" + reason;
    plan->link_seconds = link;
    return *plan;
  }

  const Model& model_;
  const LoadSettings& settings_;
  const PerSide<Budget>& budgets_;
  const LinkTimer& link_;
  Work work_;
  std::vector<Side> sides_;  // most free memory first
};

}  // namespace

Plan make_plan(const Model& model, const LoadSettings& settings, const PerSide<Budget>& budgets,
               const LinkTimer& link) {
  return SplitChooser(model, settings, budgets, link).plan();
}

}  // namespace hearth
