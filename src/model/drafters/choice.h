#pragma once

#include "model/plan.h"

// Which drafter a load takes.
namespace hearth {

// The one that the settings name. Fails, with the reason, if it does not suit the model.
Model add_drafter(Model model, const ModelFile& file, const LoadSettings& settings);

// With Use::if_free: the model with its drafter, if it has one that suits it. Otherwise logs why not.
std::optional<Model> with_offered_drafter(const Model& model, const ModelFile& file, const LoadSettings& settings);

void warn_of_costly_drafter(const DrafterSettings& settings);

std::string describe_drafting(const Model& model, const Plan& plan, const LoadSettings& settings);

}  // namespace hearth
