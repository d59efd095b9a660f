#pragma once

#include "device/cuda/pass_builder.h"

namespace hearth::cuda {

// A kernel writes this rank's parts to its outbox, the ranks meet, and kernels read every outbox.
void plan(PassBuilder& builder, const Gather& op);

}  // namespace hearth::cuda
