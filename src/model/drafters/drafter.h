#pragma once

#include "model/model.h"
#include "model/settings.h"

namespace hearth {

// A model with the drafter that `drafter_file` holds, which may be the model's own file: an MTP block or an assistant
// joins its program, and any other model becomes its companion. Fails, with the reason, if the two do not match.
Model with_drafter(Model model, const ModelFile& file, const ModelFile& drafter_file, const DrafterSettings& settings);

// Whether the file has an MTP block, or is an assistant.
bool holds_drafter(const ModelFile& file);

}  // namespace hearth
