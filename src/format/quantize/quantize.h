#pragma once

#include "format/quantize/mix.h"

namespace hearth {

// The model in the recipe's formats. Rows are converted as they are read, on `threads` threads, so writing the result
// needs little memory. Reading fails on a weight that is not finite or that the format cannot reach.
ModelFile quantized(const ModelFile& model, const Recipe& recipe, int threads);

}  // namespace hearth
