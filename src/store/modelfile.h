#pragma once

#include <string_view>

#include "store/recipe.h"

namespace hearth {

// Ollama's description of a model to create.
struct Modelfile {
  std::vector<std::string> from;  // a model's name or a path; a second is a projector
  OllamaRecipe recipe;
};

// `text` has "\n" line ends; `origin` is for messages.
Modelfile parse_modelfile(std::string_view text, std::string_view origin);

// Reads back as the same Modelfile.
std::string write_modelfile(const Modelfile& modelfile);

// A line for each value, as /api/show gives them.
std::string describe_parameters(const OllamaRecipe& recipe);

}  // namespace hearth
