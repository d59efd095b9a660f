#include "model/load.h"

#include "base/log.h"
#include "format/gguf.h"
#include "model/cache_setup.h"
#include "model/checkpoint/checkpoint.h"
#include "model/cluster/cluster.h"
#include "model/drafters/choice.h"
#include "model/ollama_dialect.h"
#include "model/planned_model.h"
#include "model/random/random_model.h"
#include "model/room.h"
#include "model/staged_runner.h"

namespace hearth {

ModelFile open_model(const std::string& source, ReadMode mode) {
  constexpr std::string_view kRandom = "random:";
  if (source.starts_with(kRandom)) return random_model(source.substr(kRandom.size()));
  std::error_code unreadable;  // reading the file says why
  if (std::filesystem::is_directory(source, unreadable)) return open_checkpoint(source, mode);
  if (source.ends_with(".safetensors")) return open_checkpoint(std::filesystem::absolute(source).parent_path(), mode);
  ModelFile file = read_gguf(source, mode);
  translate_ollama_dialect(file);
  return file;
}

Model build_model(const ModelFile& file, const LoadSettings& settings) {
  Model model = build_model(with_rope_settings(file, settings.rope));
  choose_cache_types(model, settings.cache);
  if (settings.embeddings) return without_head(std::move(model));
  if (settings.drafter.use == DrafterSettings::Use::always) return add_drafter(std::move(model), file, settings);
  return model;
}

WantedModel wanted_model(const ModelFile& file, const LoadSettings& settings) {
  WantedModel wanted{build_model(file, settings)};
  wanted.drafted = with_offered_drafter(wanted.model, file, settings);
  return wanted;
}

PlannedModel plan_model(const WantedModel& wanted, const LoadSettings& settings, const Hardware& hardware) {
  const Plan plain = make_plan(wanted.model, settings, hardware.budgets, hardware.link);
  const std::optional<Plan> drafting =
      wanted.drafted ? plan_free_drafter(plain, *wanted.drafted, settings, hardware.budgets) : std::nullopt;
  if (wanted.drafted && !drafting) warn_of_costly_drafter(settings.drafter);
  PlannedModel planned{drafting ? *wanted.drafted : wanted.model, drafting.value_or(plain)};
  planned.lines = describe(planned.plan, planned.model.facts, hardware.budgets);
  if (settings.guesses > 0 && !settings.embeddings)
    planned.lines.push_back(describe_drafting(planned.model, planned.plan, settings));
  return planned;
}

Hardware find_hardware(const ModelFile& file, const Model& model, const LoadSettings& settings) {
  if (settings.cluster != nullptr) return settings.cluster->find_hardware(file, settings);
  return settings.neighbours != nullptr ? find_hardware_among(*settings.neighbours, model, settings)
                                        : find_hardware(settings);
}

std::unique_ptr<Runner> load_runner(const ModelFile& file, const LoadSettings& settings) {
  WantedModel wanted = wanted_model(file, settings);
  Hardware hardware = find_hardware(file, wanted.model, settings);
  auto [chosen, plan, lines] = plan_model(wanted, settings, hardware);
  plan.placed = nullptr;  // made before the keys were calibrated
  Model& model = &chosen == &wanted.model ? wanted.model : *wanted.drafted;
  if (settings.neighbours != nullptr) {
    settings.neighbours->announce({gpu_bytes(plan.footprints), plan.footprints[kHost].total()}, plan.capacity.context);
  }
  for (const std::string& line : lines) settings.report ? settings.report(line) : log_info("{}", line);
  calibrate_keys(model, file, settings.threads);
  std::vector<DeviceMemory> memory = memory_of(plan, model.facts, hardware.budgets);
  return make_staged_runner(model, plan.placement, plan.capacity, std::move(hardware.devices), std::move(memory));
}

}  // namespace hearth
