#pragma once

#include <string>
#include <vector>

namespace hearth {

struct RecipeMessage {
  std::string role;  // system, user or assistant
  std::string content;
};

// What a model of Ollama's store carries beside its weights. Empty for any other model.
struct OllamaRecipe {
  std::string system;                   // for a conversation that has no system message
  std::vector<RecipeMessage> messages;  // open every conversation
  std::string parameters = "{}";        // a JSON object with the keys of a request's `options`
  std::string chat_template;            // Ollama's is a Go template, which is kept and shown but never run
  std::vector<std::string> licenses;
  std::string config = "{}";  // a JSON object: model_family, file_type, renderer, requires and the like
};

}  // namespace hearth
