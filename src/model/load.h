#pragma once

#include <memory>
#include <string>

#include "base/file.h"
#include "format/model_file.h"
#include "model/model.h"
#include "model/runner.h"
#include "model/settings.h"

namespace hearth {

// Opens a GGUF file (Ollama's too), a safetensors folder or "random:NAME[:TYPE][:small]". Whatever the source, the
// result has the keys and tensor names of llama.cpp's GGUF files. Reads no weights.
ModelFile open_model(const std::string& source, ReadMode mode = ReadMode::cached);

// As it is planned and loaded, with the cache types and RoPE of the settings.
Model build_model(const ModelFile& file, const LoadSettings& settings);

// Plans the memory, logs the choice and loads the weights.
std::unique_ptr<Runner> load_runner(const ModelFile& file, const LoadSettings& settings);

}  // namespace hearth
