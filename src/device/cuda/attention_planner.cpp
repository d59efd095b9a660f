#include <bit>

#include "device/cuda/kernels/attention_arguments.h"
#include "device/cuda/mixer_planner.h"

namespace hearth::cuda {
namespace {

// Tensor cores take f16, so a wider type of float would gain nothing.
CacheType as_stored(CacheType type) { return cache_code(type).quantised() ? type : CacheType::f16; }

int padded_size_of(const KvCache& cache) {
  return std::max(64, static_cast<int>(std::bit_ceil(static_cast<unsigned>(cache.head_size))));
}

AttentionArgs attention_args(PassBuilder& builder, const Attention& op, size_t head_page_bytes) {
  Workspace& workspace = builder.workspace;
  const KvCache& cache = workspace.program.caches[op.cache];
  return {.table = workspace.table(),
          .q = builder.view(op.q),
          .k = builder.view(op.k),
          .v = builder.view(op.v),
          .out = builder.view(op.out),
          .cache = workspace.place_cache<uint16_t>(op.cache, cache.heads * head_page_bytes),
          .heads = op.heads,
          .kv_heads = cache.heads,
          .head_size = cache.head_size,
          .padded_size = padded_size_of(cache),
          .window = cache.window == 0 ? 0 : std::max(cache.window - op.ahead, 1),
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

// Room for what the blocks of a KV head find, which "merge" then joins.
void add_splits(PassBuilder& builder, AttentionArgs& args, int wanted) {
  args.splits = std::clamp(wanted, 1, std::min(builder.workspace.tuning.max_splits, kMaxSplits));
  const size_t heads = static_cast<size_t>(builder.most_rows) * args.heads;
  args.partials = builder.scratch<float>(heads * kMaxSplits * args.padded_size);
  args.totals = builder.scratch<float>(heads * kMaxSplits * 2);
}

void merge(PassBuilder& builder, const AttentionArgs& args) {
  builder.emit("merge", 0, {args.padded_size / 64, args.heads, args.rows}, kMergeSharedBytes, args);
}

uint16_t* room_for_queries(PassBuilder& builder, const AttentionArgs& args) {
  return builder.scratch<uint16_t>(static_cast<size_t>(builder.most_rows) * args.heads * args.padded_size);
}

std::array<int, 3> flash_grid(const AttentionArgs& args) {
  return {ceil_div(args.rows * (args.heads / args.kv_heads), kFlashRows), args.kv_heads,
          ceil_div(args.padded_size, kFlashColumns)};
}

void plan_f16(PassBuilder& builder, const Attention& op, int size) {
  AttentionArgs args = attention_args(builder, op, sizeof(uint16_t) * 2 * kPageTokens * size);
  const auto append = [&] { builder.emit("append", size, {args.rows, 1, 1}, append_shared_bytes(size), args); };
  if (!op.q) return append();
  if (builder.wide()) {
    args.queries = room_for_queries(builder, args);
    append();
    builder.emit("flash attention", size, flash_grid(args), kFlashSharedBytes, args);
    return;
  }
  if (op.ahead != 0 && size < 256) fail("on CUDA, a drafter that reads the model's cache needs heads wider than 128");
  const int columns = args.kv_heads * ceil_div(args.heads / args.kv_heads, kAttendQueries);
  // A window straddles one page more than it fills, which should not cost a round of its own.
  add_splits(builder, args,
             std::max(builder.workspace.gpu.multiprocessors / columns, 1) + (args.window > 0 && size < 512 ? 1 : 0));
  // A token may have to see the others of its pass. A cache that another operation fills is two kernels old at least.
  args.appends = op.k && args.rows == 1;
  args.settled = !op.k || args.appends;
  if (!args.settled) append();
  builder.emit(op.ahead != 0 ? "attend ahead" : "attend", size, {args.splits, columns, args.rows},
               attend_shared_bytes(size), args);
  merge(builder, args);
}

PackedArgs packed_args(PassBuilder& builder, const Attention& op, int size) {
  Workspace& workspace = builder.workspace;
  const KvCache& cache = workspace.program.caches[op.cache];
  KvCache stored = cache;
  stored.key_type = as_stored(cache.key_type);
  stored.value_type = as_stored(cache.value_type);
  const CacheLayout layout = lay_out(stored, size);
  const auto [first_centres, added] = workspace.first_centres.try_emplace(op.cache);
  if (added) first_centres->second = mixed_first_centres(stored);
  const int bits = std::max(layout.parts[kKeyPart].code.bits, layout.parts[kValuePart].code.bits);
  return {attention_args(builder, op, layout.bytes()),
          layout,
          workspace.weights.floats(cache.centre),
          workspace.weights.floats(cache.gain),
          workspace.weights.floats(cache.key_weight),
          workspace.weights.floats(first_centres->second),
          {},
          op.ahead,
          kPackedHeaderBytes + 512 * bits + 16};  // the last codes are read as two words
}

void plan_packed(PassBuilder& builder, const Attention& op, int size) {
  PackedArgs args = packed_args(builder, op, size);
  const int head_runs = ceil_div(args.heads, kAttentionWarps);
  if (op.q) {
    args.queries = room_for_queries(builder, args);
    args.mixed = builder.view(builder.temporary(op.out.width, false));
  }
  builder.emit("pack", size, {args.rows, (op.k ? args.kv_heads : 0) + head_runs, 1}, pack_shared_bytes(size), args);
  if (!op.q) return;

  PackedArgs inner = args;
  inner.out = args.mixed;
  inner.gated = false;
  const int shared_bytes = kStagesOffset + kPackedStages * args.stage_bytes;
  if (builder.wide()) {
    builder.emit("packed flash attention", size, flash_grid(args), shared_bytes, inner);
  } else {
    const int columns = args.kv_heads * ceil_div(args.heads / args.kv_heads, kPackedQueries);
    add_splits(builder, inner, 2 * builder.workspace.gpu.multiprocessors / columns);
    builder.emit("packed attend", size, {inner.splits, columns, args.rows}, shared_bytes, inner);
    merge(builder, inner);
  }
  builder.emit("unmix", 0, {args.rows, head_runs, 1}, kAttentionWarps * args.head_size * 4, args);
}

}  // namespace

void plan(PassBuilder& builder, const Attention& op) {
  const KvCache& cache = builder.workspace.program.caches[op.cache];
  const bool packed = cache_code(cache.key_type).quantised() || cache_code(cache.value_type).quantised();
  (packed ? plan_packed : plan_f16)(builder, op, padded_size_of(cache));
}

}  // namespace hearth::cuda
