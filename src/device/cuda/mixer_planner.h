#pragma once

#include "device/cuda/pass_builder.h"

// The operations that mix tokens, and keep a cache or a state.
namespace hearth::cuda {

void plan(PassBuilder& builder, const Attention& op);
void plan(PassBuilder& builder, const ShortConvolution& op);
void plan(PassBuilder& builder, const DeltaRule& op);
void plan(PassBuilder& builder, const Carry& op);

// Queues what adds the first `replayed` entries of the sequence's log to its state.
void queue_replay(Workspace& workspace, Gpu& gpu, int sequence, int replayed);

}  // namespace hearth::cuda
