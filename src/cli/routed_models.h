#pragma once

#include "options/options.h"
#include "server/router/model_list.h"

// From a command line and its presets to the models that a server offers.
namespace hearth {

// The catalogue's and the presets'. Fails on a preset that is wrong, naming its line or section.
ModelList::Models routed_models(const Options& options);

// The one that the command line names, which locate_model() found at `location`.
CatalogueEntry named_entry(const Options& options, const std::string& location);

// That model, to be loaded in a process of its own. Downloads it if need be.
RoutedModel single_model(const Options& options);

// A model's process would otherwise take the router's address, keys and log file from the environment.
void forget_variables_of_the_router();

}  // namespace hearth
