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

std::optional<Model> with_offered_drafter(const Model& model, const ModelFile& file, const LoadSettings& settings) try {
  const bool is_offered = settings.drafter.use == DrafterSettings::Use::if_free && !settings.embeddings &&
                          (!settings.drafter.source.empty() || holds_drafter(file));
  return is_offered ? std::optional(add_drafter(model, file, settings)) : std::nullopt;
} catch (const Error& error) {
  log_warning("the drafter is left out: {}", error.what());
  return std::nullopt;
}

void warn_of_costly_drafter(const DrafterSettings& settings) {
  log_warning(
      "the drafter is left out: it would cost layers or context; a smaller -c makes room, and so "
      "does naming it with {}",
      settings.source.empty() ? "--spec-type draft-mtp,ngram-simple" : "-md " + settings.source);
}

std::string describe_drafting(const Model& model, const Plan& plan, const LoadSettings& settings) {
  if (plan.capacity.guesses == 0) return "there is no room for drafting";
  const std::string most = fmt::format("up to {} tokens at once", plan.capacity.guesses);
  if (!model.first_draft_op && !model.companion) return "drafting from the request's own text, " + most;
  return fmt::format("drafting with {}, {}", name_of(settings.drafter), most);
}

}  // namespace hearth
