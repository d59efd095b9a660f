#include "cli/plan/machine.h"
#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "cli/version.h"
#include "model/speed/cards.h"
#include "model/speed/kept.h"

namespace hearth {
namespace {

constexpr std::string_view kUsualCard = "RTX 5060 Ti";

Hardware hardware_for(const Options& options) {
  const PlanOptions& plan = options.plan;
  const size_t host_bytes = plan.host_bytes.value_or(available_memory());
  GpuSurvey survey;
  for (size_t i = 0; i < std::max(plan.gpu_names.size(), plan.gpu_bytes.size()); ++i) {
    const auto entry = [&](const auto& list) { return list[std::min(i, list.size() - 1)]; };
    GpuInfo& gpu = survey.usable.emplace_back(
        described_card(plan.gpu_names.empty() ? std::string(kUsualCard) : entry(plan.gpu_names)));
    gpu.index = static_cast<int>(i);
    if (plan.gpu_names.empty()) gpu.name = "a described card";
    if (!plan.gpu_bytes.empty()) gpu.free_bytes = gpu.total_bytes = entry(plan.gpu_bytes);
  }
  if (survey.usable.empty()) return find_hardware(options.load, host_bytes);
  Hardware hardware = find_hardware(options.load, host_bytes, [&] { return survey; });
  hardware.link = {};
  return hardware;
}

}  // namespace

Machine::Machine(const Options& options)
    : hardware_(hardware_for(options)),
      threads_(options.load.threads > 0 ? options.load.threads : default_thread_count()),
      cards_are_guessed_(options.plan.gpu_names.empty() && !options.plan.gpu_bytes.empty()) {
  if (options.plan.measure_again) forget_measurements();
}

const CpuRates& Machine::cpu_rates() {
  std::call_once(once_, [&] {
    measure_once(fmt::format("cpu-on-{}-threads", threads_),
                 fmt::format("{} {}", version().commit, hardware_.devices[kHost]->description()),
                 std::as_writable_bytes(std::span(&rates_, 1)), [&] {
                   log_info("timing this CPU on {} threads, once", threads_);
                   rates_ = measure_cpu_rates(threads_);
                 });
  });
  return rates_;
}

bool Machine::was_measured(const Plan& plan) const {
  const std::vector<Side> gpus = gpus_of(plan.placement);
  const auto is_card = [&](Side side) { return hardware_.cards[side].has_value(); };
  return std::ranges::none_of(gpus, is_card) ||
         (gpus.size() == 1 && hardware_.cards[gpus[0]]->name.find("H100") != std::string::npos);
}

std::string Machine::basis(const Plan& plan) const {
  const std::vector<Side> gpus = gpus_of(plan.placement);
  if (gpus.empty() || !hardware_.cards[gpus[0]])
    return fmt::format("from this CPU's measured rates on {} threads", threads_);
  if (was_measured(plan)) return "from Hearth's measurements on an H100";
  return fmt::format("not measured: scaled from an H100 by the specifications of {}",
                     cards_are_guessed_ ? fmt::format("an {}, as no --gpu names the card", kUsualCard) : "the card");
}

}  // namespace hearth
