#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "store/recipe.h"

// The JSON documents of Ollama's store and registry.
namespace hearth {

inline constexpr const char* kManifestType = "application/vnd.docker.distribution.manifest.v2+json";

struct OllamaLayer {
  std::string kind;  // "model", "params", "projector" and so on; "config" for that blob
  std::string hash;  // SHA-256
  size_t size = 0;
};

inline std::filesystem::path blob_path(const std::filesystem::path& root, const std::string& hash) {
  return root / "blobs" / ("sha256-" + hash);
}

struct OllamaManifest {
  std::string text;
  std::vector<OllamaLayer> layers;    // the config last
  std::vector<std::string> variants;  // if it only lists manifests: their hashes, the one for GGUF first

  static OllamaManifest parse(std::string text, std::string_view source);

  const OllamaLayer* find(std::string_view kind) const;
  size_t bytes() const;
};

OllamaRecipe read_recipe(const std::filesystem::path& root, const OllamaManifest& manifest);

// What `changes` says, and otherwise what `base` does. Parameters are taken one by one, and licences add up.
OllamaRecipe inherit(OllamaRecipe base, const OllamaRecipe& changes);

// In a registry's answer to a login.
std::string token_in(std::string_view answer);

struct NewManifest {
  OllamaManifest manifest;
  std::vector<std::string> small_blobs;  // the contents of all its layers but `weights`
};

NewManifest compose_manifest(std::vector<OllamaLayer> weights, const OllamaRecipe& recipe);

}  // namespace hearth
