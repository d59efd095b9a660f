#pragma once

#include <span>

#include "device/step.h"

namespace hearth {

// Samples on the host the token for `position`. `sampling.recent` must hold no kLastPick. Overwrites `logits`.
Token pick_token(std::span<float> logits, const Sampling& sampling, int position);

}  // namespace hearth
