#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "chat/request.h"
#include "server/server.h"
#include "store/recipe.h"

// The routes that need a loaded model.
namespace hearth {

class Chat;
class ModelFile;

struct ServedModel {
  std::string name;  // its id in the API
  std::vector<std::string> aliases, tags;
  std::string path;
  std::string quantization;               // such as "Q4_K_M"
  std::shared_ptr<const ModelFile> file;  // kept while the server runs
  std::shared_ptr<const Chat> chat;
  OllamaRecipe recipe;
};

struct ApiSettings {
  Request defaults;                // the command line's; a request's fields override them
  std::optional<Pooling> pooling;  // unset: the file's
  bool has_metrics = false;
  bool has_slots = true;
  std::string slot_folder;  // empty: slots are neither saved nor restored
  int ping_seconds = 0;     // as in ServerSettings
  std::string build;        // such as "b120-1a2b3c4"
};

Service model_service(ServedModel model, ApiSettings settings);

bool is_model_route(std::string_view method, std::string_view path);

bool is_embedding_model(const ModelFile& file);  // its file names a way of pooling

}  // namespace hearth
