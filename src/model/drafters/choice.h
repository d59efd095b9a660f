#pragma once

#include "model/plan.h"

// Which drafter a load takes.
namespace hearth {

// The one that the settings name. Fails, with the reason, if it does not suit the model.
Model add_drafter(Model model, const ModelFile& file, const LoadSettings& settings);

// As make_plan(). With Use::if_free it also gives the model its drafter, or logs why not.
Plan plan_with_free_drafter(Model& model, const ModelFile& file, const LoadSettings& settings,
                            const PerSide<Budget>& budgets);

std::string describe_drafting(const Model& model, const Plan& plan, const LoadSettings& settings);

}  // namespace hearth
