#pragma once

#include <functional>
#include <optional>
#include <span>

#include "store/ollama_manifest.h"
#include "store/ollama_name.h"

// Ollama's folder of models, which Hearth shares with it: blobs/sha256-HASH and manifests/HOST/OWNER/MODEL/TAG.
// A blob gets its name once it is whole and verified, and a manifest once all its blobs are there.
namespace hearth {

struct OllamaModel {
  OllamaName name;
  std::filesystem::path root;  // of its store
  std::filesystem::path manifest_path;
  OllamaManifest manifest;

  std::filesystem::path file(std::string_view kind) const;  // empty if it has no such layer
  std::filesystem::path runnable_weights() const;           // fails if Hearth cannot run it as its maker meant
  OllamaRecipe recipe() const { return read_recipe(root, manifest); }
};

// OLLAMA_MODELS, or else the user's own. Everything is written here.
std::filesystem::path ollama_root();

// From that store and then, unless OLLAMA_MODELS is set, from that of Ollama's Linux service.
std::vector<OllamaModel> ollama_models();

// Has `write` make the blob at the path that it is given, unless it is there. One writer at a time.
void provide_blob(const std::string& hash, std::optional<size_t> size,
                  const std::function<void(const std::filesystem::path&)>& write);

// Stores what `produce` sends, and fails if its hash is another.
void receive_blob(const std::string& hash,
                  const std::function<void(const std::function<void(std::string_view)>& take)>& produce);

// Stores a file that `write` makes at the path that it is given, and gives it as a layer of weights.
OllamaLayer add_weights(const std::function<void(const std::filesystem::path&)>& write);

// Makes a layer of a model in the service's store available in the user's, by a hard link where that is allowed.
void share_layer(const OllamaModel& model, const OllamaLayer& layer);

// Writes the manifest, and deletes the blobs that only the one it replaces used. Does nothing and gives false if a blob
// is missing: a removal may have taken it meanwhile.
bool save_model(const OllamaName& name, const OllamaManifest& manifest, std::span<const std::string> small_blobs = {});

void remove_model(const OllamaModel& model);

// Deletes those of the blobs that no model uses.
void discard_blobs(const std::vector<std::string>& hashes);

}  // namespace hearth
