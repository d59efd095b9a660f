#pragma once

#include "format/tensor.h"

namespace hearth {

// OpenAI's checkpoints and Ollama's first files have values 2j and 2j + 1 in byte j of an MXFP4 block. This gives
// GGUF's order, in which the byte holds values j and j + 16.
Tensor with_neighbours_unpacked(Tensor tensor);

}  // namespace hearth
