#include "cli/recipes.h"

#include "cli/loading.h"
#include "server/api/requests.h"

namespace hearth {

std::optional<OllamaModel> find_in_ollamas_store(const std::string& text) {
  const std::optional<OllamaName> name = OllamaName::parse(text);
  if (std::error_code unreadable; !name || std::filesystem::exists(text, unreadable)) return std::nullopt;
  for (OllamaModel& model : ollama_models()) {
    if (model.name == *name) return std::move(model);
  }
  return std::nullopt;
}

OllamaRecipe recipe_of(const ModelSource& source) {
  const std::optional<OllamaModel> model = source.from_hub ? std::nullopt : find_in_ollamas_store(source.name);
  return model ? model->recipe() : OllamaRecipe();
}

void apply_recipe(Options& options) {
  if (options.models.empty() && options.arguments.empty()) return;
  const ModelSource source = named_model(options);
  const std::optional<OllamaModel> model = source.from_hub ? std::nullopt : find_in_ollamas_store(source.name);
  if (!model) return;
  const OllamaRecipe recipe = model->recipe();
  const JsonValue parameters = JsonValue::parse_object(recipe.parameters);
  Request stored;
  api::read_ollama_options(parameters, stored);
  options.sampling = options.sampling.or_else(stored.sampling);
  if (options.max_tokens < 0) options.max_tokens = stored.max_tokens;
  if (options.run.stop.empty()) options.run.stop = stored.stop;
  if (options.run.system_prompt.empty()) options.run.system_prompt = recipe.system;
  if (!options.engine.drafting.most && stored.most_guesses >= 0) options.engine.drafting.most = stored.most_guesses;

  LoadSettings& load = options.load;
  load.drafter.source = model->file("draft");
  const auto count = [&](const char* name) { return parameters[name].integer().value_or(-1); };
  if (!load.context && count("num_ctx") > 0) load.context = count("num_ctx");
  if (!load.gpu_layers && count("num_gpu") >= 0) load.gpu_layers = count("num_gpu");
  if (!load.main_gpu && count("main_gpu") >= 0) load.main_gpu = count("main_gpu");
  if (load.threads == 0 && count("num_thread") > 0) load.threads = count("num_thread");
}

}  // namespace hearth
