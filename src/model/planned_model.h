#pragma once

#include "model/devices.h"

// The steps of load_runner() that read no weights.
namespace hearth {

struct WantedModel {
  Model model;                   // with the drafter that the user named
  std::optional<Model> drafted;  // with one that is taken only if it costs no layer and no context
};

WantedModel wanted_model(const ModelFile& file, const LoadSettings& settings);

// Among other ranks, among the models of a router, or alone.
Hardware find_hardware(const ModelFile& file, const Model& model, const LoadSettings& settings);

struct PlannedModel {
  const Model& model;  // one of the wanted ones
  Plan plan;
  std::vector<std::string> lines;  // that say what was chosen
};

PlannedModel plan_model(const WantedModel& wanted, const LoadSettings& settings, const Hardware& hardware);

}  // namespace hearth
