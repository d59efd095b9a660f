#pragma once

#include "model/cache_settings.h"
#include "model/model.h"

namespace hearth {

ModelFile with_rope_settings(ModelFile file, const RopeSettings& settings);

// Gives every cache its types, and so its size. Reads no weights.
void choose_cache_types(Model& model, const CacheSettings& settings);

// Keys of under 8 bits need their centres and gains measured. This runs a short text through the model on the CPU,
// holding one layer's weights at a time. It changes no size.
void calibrate_keys(Model& model, const ModelFile& file, int threads);

}  // namespace hearth
