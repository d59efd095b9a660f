#pragma once

#include "device/cuda/cuda_device.h"

namespace hearth::cuda {

// Runs a small corner of each different operation of the program on the card and on the scalar device, as a prompt
// and as generated tokens. Fails, naming the kernel, if they disagree.
void self_check(const Program& program, const GpuInfo& gpu, bool guesses = true);

}  // namespace hearth::cuda
