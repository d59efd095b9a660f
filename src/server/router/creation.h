#pragma once

#include <map>

#include "store/catalogue.h"

// New models in Ollama's store.
namespace hearth {

struct Creation {
  OllamaName name;
  std::optional<CatalogueEntry> base;
  std::map<std::string, std::string> files;  // in place of a base: the hashes of uploaded blobs, by their file names
  OllamaRecipe changes;
  std::string quantization;  // such as "q4_K_M"; empty: the weights stay as they are
};

// The store holds a model as one GGUF file, so safetensors and split files are converted.
void create_model(const Creation& order, const std::function<void(const std::string& status)>& report);

void copy_model(const CatalogueEntry& source, const OllamaName& name);

}  // namespace hearth
