#include "model/load.h"

#include "base/log.h"
#include "format/gguf.h"
#include "model/cache_setup.h"
#include "model/checkpoint/checkpoint.h"
#include "model/drafters/choice.h"
#include "model/ollama_dialect.h"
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

std::unique_ptr<Runner> load_runner(const ModelFile& file, const LoadSettings& settings) {
  Model model = build_model(file, settings);
  Neighbours* neighbours = settings.neighbours;
  Hardware hardware = neighbours ? find_hardware_among(*neighbours, model, settings) : find_hardware(settings);
  const Plan plan = plan_with_free_drafter(model, file, settings, hardware.budgets);
  if (neighbours) {
    neighbours->announce({plan.footprints[kGpu].total(), plan.footprints[kHost].total()}, plan.capacity.context);
  }
  std::vector<std::string> lines = describe(plan, model.facts, hardware.budgets);
  if (settings.guesses > 0 && !settings.embeddings) lines.push_back(describe_drafting(model, plan, settings));
  for (const std::string& line : lines) {
    if (settings.report) {
      settings.report(line);
    } else {
      log_info("{}", line);
    }
  }
  calibrate_keys(model, file, settings.threads);
  return make_staged_runner(model, plan.placement, plan.capacity, std::move(hardware.devices));
}

}  // namespace hearth
