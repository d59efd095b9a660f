#include "model/drafters/choice.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/log.h"
#include "model/cache_setup.h"
#include "model/drafters/drafter.h"
#include "model/load.h"

namespace hearth {
namespace {

std::string name_of(const DrafterSettings& settings) {
  return settings.source.empty() ? "the model's own file" : settings.source;
}

std::optional<Plan> take_free_drafter(Model& model, const ModelFile& file, const LoadSettings& settings,
                                      const PerSide<Budget>& budgets) try {
  Model drafted = add_drafter(model, file, settings);
  std::optional<Plan> plan = plan_free_drafter(model, drafted, settings, budgets);
  if (!plan) {
    fail("it would take memory from the model or its context; a smaller -c makes room, and so does naming it with {}",
         settings.drafter.source.empty() ? "--spec-type draft-mtp,ngram-simple" : "-md " + settings.drafter.source);
  }
  model = std::move(drafted);
  return plan;
} catch (const Error& error) {
  log_warning("the drafter is left out: {}", error.what());
  return std::nullopt;
}

}  // namespace

Model add_drafter(Model model, const ModelFile& file, const LoadSettings& settings) try {
  const std::string& source = settings.drafter.source;
  const ModelFile own = with_rope_settings(source.empty() ? file : open_model(source), settings.rope);
  model = with_drafter(std::move(model), source.empty() ? own : file, own, settings.drafter);
  choose_cache_types(model.companion ? *model.companion : model, settings.cache);
  if (model.companion) calibrate_keys(*model.companion, own, settings.threads);
  return model;
} catch (const Error& error) {
  fail("cannot draft with {}: {}", name_of(settings.drafter), error.what());
}

Plan plan_with_free_drafter(Model& model, const ModelFile& file, const LoadSettings& settings,
                            const PerSide<Budget>& budgets) {
  const Plan alone = make_plan(model, settings, budgets);
  const bool is_offered = settings.drafter.use == DrafterSettings::Use::if_free && !settings.embeddings &&
                          (!settings.drafter.source.empty() || holds_drafter(file));
  return is_offered ? take_free_drafter(model, file, settings, budgets).value_or(alone) : alone;
}

std::string describe_drafting(const Model& model, const Plan& plan, const LoadSettings& settings) {
  if (plan.capacity.guesses == 0) return "there is no room for drafting";
  const std::string most = fmt::format("up to {} tokens at once", plan.capacity.guesses);
  if (!model.first_draft_op && !model.companion) return "drafting from the request's own text, " + most;
  return fmt::format("drafting with {}, {}", name_of(settings.drafter), most);
}

}  // namespace hearth
