#include "device/cuda/mixer_planner.h"

namespace hearth::cuda {
namespace {

ConvolutionArgs convolution_args(Workspace& workspace, const Convolution& convolution, size_t channels) {
  if (convolution.taps > kMaxTaps) {
    fail("the CUDA kernels take convolutions of up to {} taps; this model has {}", kMaxTaps, convolution.taps);
  }
  float* history = workspace.state.place<float>(&convolution, channels * kMaxTaps);
  return {workspace.weights.floats(convolution.weight), convolution.taps, history,
          static_cast<int64_t>(workspace.state.bytes() / sizeof(float))};
}

}  // namespace

void plan(PassBuilder& builder, const ShortConvolution& op) {
  const ShortConvolutionArgs args{.table = builder.workspace.table(),
                                  .convolution = convolution_args(builder.workspace, op.convolution, op.out.width),
                                  .in = builder.view(op.in),
                                  .out = builder.view(op.out),
                                  .channels = op.out.width,
                                  .rows = builder.pass.rows,
                                  .run = builder.wide() ? 8 : 1};
  builder.emit("short convolution", 0, {ceil_div(args.channels, 128), ceil_div(args.rows, args.run), 1}, 0, args);
}

void plan(PassBuilder& builder, const DeltaRule& op) {
  if (op.head_size != kDeltaSize) {
    fail("the CUDA kernels take delta-rule heads of {} values; this model has {}", kDeltaSize, op.head_size);
  }
  Workspace& workspace = builder.workspace;
  const size_t heads = op.value_heads;
  DeltaArgs args{.table = workspace.table(),
                 .convolution = convolution_args(workspace, op.convolution, heads * 3 * kDeltaSize),
                 .state = workspace.state.place<float>(&op, heads * kDeltaSize * kDeltaSize),
                 .qkv = builder.view(op.qkv),
                 .z = builder.view(op.z),
                 .alpha = builder.view(op.alpha),
                 .beta = builder.view(op.beta),
                 .out = builder.view(op.out),
                 .key_heads = op.key_heads,
                 .value_heads = op.value_heads,
                 .decay = workspace.weights.floats(op.decay),
                 .alpha_bias = workspace.weights.floats(op.alpha_bias),
                 .norm = builder.norm(op.norm),
                 .rows = builder.pass.rows};
  if (!builder.wide()) {
    builder.emit("delta step", 0, {op.value_heads, args.rows, 1}, kDeltaStepSharedBytes, args);
    return;
  }
  const size_t chunks = ceil_div(builder.most_rows, kDeltaChunk);
  args.key_records = builder.scratch<uint8_t>(chunks * op.key_heads * kKeyRecordBytes);
  args.value_records = builder.scratch<uint8_t>(chunks * heads * kValueRecordBytes);
  builder.emit("delta chunks", 0, {ceil_div(args.rows, kDeltaChunk), op.key_heads, 1}, kDeltaChunkSharedBytes, args);
  builder.emit("delta scan", 0, {op.value_heads, 1, 1}, kDeltaScanSharedBytes, args);
}

}  // namespace hearth::cuda
