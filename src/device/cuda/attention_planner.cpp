#include <bit>

#include "device/cuda/kernels/attention_arguments.h"
#include "device/cuda/mixer_planner.h"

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

}  // namespace hearth::cuda
