#pragma once

#include "options/options.h"
#include "store/ollama_store.h"

// Models of Ollama's store on a command line.
namespace hearth {

// Nothing if Ollama has no model by that name, or if the name is a file's.
std::optional<OllamaModel> find_in_ollamas_store(const std::string& name);

// Empty for any other model.
OllamaRecipe recipe_of(const ModelSource& source);

// Fills in what the command line left open from the recipe of the model that it names, if any.
void apply_recipe(Options& options);

}  // namespace hearth
