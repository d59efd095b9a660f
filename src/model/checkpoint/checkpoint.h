#pragma once

#include <filesystem>

#include "base/file.h"
#include "format/model_file.h"

namespace hearth {

// A Hugging Face folder of safetensors, as llama.cpp's converter would write it. Matrices keep their type, and are
// rearranged as they are read.
ModelFile open_checkpoint(const std::filesystem::path& folder, ReadMode mode);

}  // namespace hearth
