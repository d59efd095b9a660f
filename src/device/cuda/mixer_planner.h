#pragma once

#include "device/cuda/pass_builder.h"

// The operations that mix tokens, and keep a cache or a state.
namespace hearth::cuda {

void plan(PassBuilder& builder, const Attention& op);
void plan(PassBuilder& builder, const ShortConvolution& op);
void plan(PassBuilder& builder, const DeltaRule& op);

}  // namespace hearth::cuda
