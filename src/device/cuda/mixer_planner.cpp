#include "device/cuda/mixer_planner.h"

namespace hearth::cuda {
namespace {

int64_t floats_in(const Region& region) { return static_cast<int64_t>(region.bytes() / sizeof(float)); }

ConvolutionArgs convolution_args(Workspace& workspace, const Convolution& convolution, size_t channels) {
  if (convolution.taps > kMaxTaps) {
    fail("the CUDA kernels take convolutions of up to {} taps; this model has {}", kMaxTaps, convolution.taps);
  }
  float* history = workspace.state.place<float>(&convolution, channels * kMaxTaps);
  return {workspace.weights.floats(convolution.weight), convolution.taps, history, floats_in(workspace.state)};
}

LogArgs log_args(Workspace& workspace, const Region::Name& name, size_t entries, size_t entry_floats) {
  float* first = workspace.log.place<float>(name, entries * entry_floats);
  return {first, floats_in(workspace.log)};
}

// These three have what does not depend on a pass.
ShortConvolutionArgs state_args(Workspace& workspace, const ShortConvolution& op) {
  return {.table = workspace.table(),
          .convolution = convolution_args(workspace, op.convolution, op.out.width),
          .channels = op.out.width,
          .log = log_args(workspace, &op, workspace.capacity.guesses, op.out.width)};
}

DeltaArgs state_args(Workspace& workspace, const DeltaRule& op) {
  if (op.head_size != kDeltaSize) {
    fail("the CUDA kernels take delta-rule heads of {} values; this model has {}", kDeltaSize, op.head_size);
  }
  const size_t heads = op.value_heads;
  return {.table = workspace.table(),
          .convolution = convolution_args(workspace, op.convolution, heads * 3 * kDeltaSize),
          .state = workspace.state.place<float>(&op, heads * kDeltaSize * kDeltaSize),
          .key_heads = op.key_heads,
          .value_heads = op.value_heads,
          .decay = workspace.weights.floats(op.decay),
          .alpha_bias = workspace.weights.floats(op.alpha_bias),
          .log = log_args(workspace, &op, workspace.capacity.guesses, heads * sizeof(DeltaEntry) / sizeof(float))};
}

CarryArgs state_args(Workspace& workspace, const Carry& op) {
  const std::string name = "carried";
  const int width = std::max(op.in.width, op.out.width);
  return {.table = workspace.table(),
          .width = width,
          .state = workspace.state.place<float>(name, width),
          .state_floats = floats_in(workspace.state),
          .log = log_args(workspace, name, workspace.capacity.guesses + 1, width)};
}

}  // namespace

void plan(PassBuilder& builder, const ShortConvolution& op) {
  ShortConvolutionArgs args = state_args(builder.workspace, op);
  args.in = builder.view(op.in);
  args.out = builder.view(op.out);
  args.rows = builder.pass.rows;
  args.run = builder.wide() ? 8 : 1;
  builder.emit("short convolution", builder.pass.guesses ? 1 : 0,
               {ceil_div(args.channels, 128), ceil_div(args.rows, args.run), 1}, 0, args);
}

void plan(PassBuilder& builder, const DeltaRule& op) {
  DeltaArgs args = state_args(builder.workspace, op);
  args.qkv = builder.view(op.qkv);
  args.z = builder.view(op.z);
  args.alpha = builder.view(op.alpha);
  args.beta = builder.view(op.beta);
  args.out = builder.view(op.out);
  args.norm = builder.norm(op.norm);
  args.rows = builder.pass.rows;
  if (!builder.wide()) {
    builder
        .emit("delta step", builder.pass.guesses ? 1 : 0, {op.value_heads, args.rows, 1}, kDeltaStepSharedBytes, args)
        .mixes = true;
    return;
  }
  const size_t chunks = ceil_div(builder.most_rows, kDeltaChunk);
  args.key_records = builder.scratch<uint8_t>(chunks * op.key_heads * kKeyRecordBytes);
  args.value_records = builder.scratch<uint8_t>(chunks * op.value_heads * kValueRecordBytes);
  builder.emit("delta chunks", 0, {ceil_div(args.rows, kDeltaChunk), op.key_heads, 1}, kDeltaChunkSharedBytes, args);
  builder.emit("delta scan", 0, {op.value_heads, 1, 1}, kDeltaScanSharedBytes, args);
}

void plan(PassBuilder& builder, const Carry& op) {
  Workspace& workspace = builder.workspace;
  CarryArgs args = state_args(workspace, op);
  args.in = builder.view(op.in);
  args.out = builder.view(op.out);
  args.draft_entry = workspace.program.stages[builder.pass.stage].drafts ? workspace.capacity.guesses : -1;
  builder.emit("carry", 0, {ceil_div(args.width, 256), builder.pass.rows, 1}, 0, args);
}

void queue_replay(Workspace& workspace, Gpu& gpu, int sequence, int replayed) {
  const auto launch = [&](std::string_view kernel, int blocks, auto args) {
    args.log.sequence = sequence;
    args.log.replayed = replayed;
    gpu.launch(make_launch(kernel, 0, {blocks, 1, 1}, 0, args));
  };
  for (const Stage& stage : workspace.program.stages) {
    for (const Op& op : stage.ops) {
      if (const auto* convolution = std::get_if<ShortConvolution>(&op)) {
        launch("replay convolution", ceil_div(convolution->out.width, 128), state_args(workspace, *convolution));
      } else if (const auto* delta = std::get_if<DeltaRule>(&op)) {
        launch("replay delta rule", delta->value_heads, state_args(workspace, *delta));
      } else if (const auto* carry = std::get_if<Carry>(&op); carry != nullptr && !stage.drafts) {
        const CarryArgs args = state_args(workspace, *carry);
        gpu.copy(args.state + sequence * args.state_floats,
                 args.log.entries + sequence * args.log.floats + (replayed - 1) * args.width,
                 args.width * sizeof(float));
      }
    }
  }
}

}  // namespace hearth::cuda
