#include "device/cuda/mixer_planner.h"

#include <bit>

namespace hearth::cuda {
namespace {

AttentionArgs attention_args(PassBuilder& builder, const Attention& op) {
  Workspace& workspace = builder.workspace;
  const KvCache& cache = workspace.program.caches[op.cache];
  const int padded_size = std::max(64, static_cast<int>(std::bit_ceil(static_cast<unsigned>(cache.head_size))));
  return {.table = workspace.table(),
          .q = builder.view(op.q),
          .k = builder.view(op.k),
          .v = builder.view(op.v),
          .out = builder.view(op.out),
          .cache =
              workspace.place_cache<uint16_t>(op.cache, sizeof(uint16_t) * cache.heads * 2 * kPageTokens * padded_size),
          .heads = op.heads,
          .kv_heads = cache.heads,
          .head_size = cache.head_size,
          .padded_size = padded_size,
          .window = cache.window,
          .gated = op.gated,
          .q_norm = builder.norm(op.q_norm),
          .k_norm = builder.norm(op.k_norm),
          .v_norm = builder.norm(op.v_norm),
          .frequencies = workspace.weights.floats(op.rope.frequencies),
          .pairs = static_cast<int>(op.rope.frequencies.size()),
          .adjacent = op.rope.adjacent,
          .magnitude = op.rope.magnitude,
          .scale = op.scale,
          .temperature = op.temperature,
          .temperature_span = op.temperature_span,
          .sinks = workspace.weights.floats(op.sinks),
          .rows = builder.pass.rows};
}

ConvolutionArgs convolution_args(Workspace& workspace, const Convolution& convolution, size_t channels) {
  if (convolution.taps > kMaxTaps) {
    fail("the CUDA kernels take convolutions of up to {} taps; this model has {}", kMaxTaps, convolution.taps);
  }
  float* history = workspace.state.place<float>(&convolution, channels * kMaxTaps);
  return {workspace.weights.floats(convolution.weight), convolution.taps, history,
          static_cast<int64_t>(workspace.state.bytes() / sizeof(float))};
}

}  // namespace

void plan(PassBuilder& builder, const Attention& op) {
  AttentionArgs args = attention_args(builder, op);
  const int rows = args.rows, size = args.padded_size, group = args.heads / args.kv_heads;
  const size_t heads = static_cast<size_t>(builder.most_rows) * args.heads;
  if (builder.wide()) {
    args.queries = builder.scratch<uint16_t>(heads * size);
    builder.emit("append", size, {rows, 1, 1}, append_shared_bytes(size), args);
    builder.emit("flash attention", size,
                 {ceil_div(rows * group, kFlashRows), args.kv_heads, ceil_div(size, kFlashColumns)}, kFlashSharedBytes,
                 args);
    return;
  }
  const int columns = args.kv_heads * ceil_div(group, kAttendQueries);
  const int most_splits = std::min(builder.workspace.tuning.max_splits, kMaxSplits);
  args.splits = std::clamp(builder.workspace.gpu.multiprocessors / columns, 1, most_splits);
  // A window straddles one page more than it fills, which should not cost a round of its own.
  if (args.window > 0 && args.splits < most_splits && size < 512) ++args.splits;
  args.partials = builder.scratch<float>(heads * kMaxSplits * size);
  args.totals = builder.scratch<float>(heads * kMaxSplits * 2);
  // A token may have to see the others of its pass. A cache that another operation fills is two kernels old at least.
  args.appends = op.k && rows == 1;
  args.settled = !op.k || args.appends;
  if (!args.settled) builder.emit("append", size, {rows, 1, 1}, append_shared_bytes(size), args);
  builder.emit("attend", size, {args.splits, columns, rows}, attend_shared_bytes(size), args);
  builder.emit("merge", 0, {size / 64, args.heads, rows}, kMergeSharedBytes, args);
}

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
