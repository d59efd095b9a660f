#pragma once

#include "format/model_file.h"

namespace hearth {

// Gives a GGUF file from Ollama's registry the keys and tensor names of llama.cpp's. Those are left as they are.
void translate_ollama_dialect(ModelFile& file);

}  // namespace hearth
