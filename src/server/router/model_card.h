#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace hearth {

class ModelFile;

// What lists say of a model. Empty where its header cannot be read.
struct ModelCard {
  std::string format = "gguf";
  std::string family;
  std::string parameter_size;  // such as "31.3B"
  std::string quantization;    // such as "Q4_K_M"
  int trained_context = 0;
  std::vector<std::string> capabilities;  // in Ollama's words

  bool gives_embeddings() const { return !capabilities.empty() && capabilities.front() == "embedding"; }
};

ModelCard card_of(const ModelFile& file);

// Reads as little as it can: of a safetensors folder, not the tokenizer. Fails for a folder that Hearth cannot run.
ModelCard read_card(const std::filesystem::path& path);

std::string in_ollamas_words(int64_t parameters);  // such as "31.3B"

std::string quantization_of(const ModelFile& file);

}  // namespace hearth
