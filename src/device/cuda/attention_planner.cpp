#include <bit>

#include "device/cuda/kernels/attention_arguments.h"
#include "device/cuda/mixer_planner.h"

namespace hearth::cuda {
namespace {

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
          .rows = builder.pass.rows,
          .prompt = builder.wide(),
          .ahead = op.ahead};
}

// Room for what the blocks of a KV head find, which "merge" then joins.
void add_splits(PassBuilder& builder, AttentionArgs& args, int wanted) {
  args.splits = std::clamp(wanted, 1, std::min(builder.workspace.tuning.max_splits, kMaxSplits));
  const size_t heads = static_cast<size_t>(builder.most_rows) * args.heads;
  args.partials = builder.scratch<float>(heads * kMaxSplits * args.padded_size);
  args.totals = builder.scratch<float>(heads * kMaxSplits * 2);
}

void merge(PassBuilder& builder, const AttentionArgs& args) {
  builder.emit("merge", 0, {args.padded_size / 64, args.heads, args.rows}, kMergeSharedBytes, args).mixes = true;
}

uint16_t* room_for_queries(PassBuilder& builder, const AttentionArgs& args) {
  return builder.scratch<uint16_t>(round_up<size_t>(builder.most_rows, 2) * args.heads * args.padded_size);
}

std::array<int, 3> flash_grid(const AttentionArgs& args) {
  return {ceil_div(args.rows * (args.heads / args.kv_heads), kFlashRows), args.kv_heads,
          ceil_div(args.padded_size, kFlashColumns)};
}

struct SpanLaunch {
  std::array<int, 3> grid;
  int shared_bytes;
};

// Gives a block as many pairs as the pass may have and shared memory holds. That changes no sum.
SpanLaunch share_pairs(const PassBuilder& builder, AttentionArgs& args, int source_bytes) {
  const int group = args.heads / args.kv_heads;
  const auto bytes = [&](int pairs) {
    return source_bytes + span_scores_bytes(pairs) + pairs * query_stride(args.padded_size) * 2;
  };
  int pairs = std::min(group * (builder.pass.spans ? args.rows : 1), most_tiles(args.padded_size) * kTilePairs);
  while (pairs > 1 && static_cast<size_t>(bytes(pairs)) > builder.workspace.gpu.shared_memory) --pairs;
  args.pairs_in_block = pairs;
  args.scores_offset = source_bytes;
  return {{args.splits, args.kv_heads * ceil_div(group, pairs), args.rows}, bytes(pairs)};
}

// In the channels that do not rotate, a key is stored as its value, and the query takes the weight between the two.
void share_still_channels(Workspace& workspace, const Attention& op, AttentionArgs& args) {
  const KvCache& cache = workspace.program.caches[op.cache];
  const auto weight = [](const Norm& norm, int i) { return norm.weight.empty() ? 1.0F : norm.weight[i]; };
  const auto with_still = [&](const Norm& norm, auto still) {
    return workspace.weights.derived(&norm, [&] {
      std::vector<float> weights(cache.head_size);
      for (int i = 0; i < cache.head_size; ++i)
        weights[i] = i % (cache.head_size / 2) < cache.turning_pairs ? weight(norm, i) : still(i);
      return weights;
    });
  };
  args.q_norm.weight = with_still(op.q_norm, [&](int i) { return weight(op.q_norm, i) * cache.key_weight[i]; });
  args.k_norm.weight = with_still(op.k_norm, [&](int i) { return weight(op.v_norm, i) / op.rope.magnitude; });
}

void plan_f16(PassBuilder& builder, const Attention& op, int size, bool shares) {
  const int width = shares ? kSharingWidth : 2 * size;
  AttentionArgs args = attention_args(builder, op, sizeof(uint16_t) * kPageTokens * width);
  if (shares) share_still_channels(builder.workspace, op, args);
  const auto append = [&] {
    const int heads = (op.k ? 2 * args.kv_heads : 0) + (args.queries != nullptr ? args.heads : 0);
    builder.emit("append", width, {args.rows, builder.wide() ? 1 : ceil_div(heads, kAttentionWarps), 1},
                 append_shared_bytes(size), args);
  };
  if (!op.q) return append();
  // Passes of several tokens have the same buffers, with spans or without.
  uint16_t* queries = builder.most_rows > 1 || builder.wide() ? room_for_queries(builder, args) : nullptr;
  if (builder.wide() || builder.pass.spans) args.queries = queries;
  if (builder.wide()) {
    append();
    builder.emit("flash attention", width, flash_grid(args), kPlainRingBytes, args);
    return;
  }
  const int columns = args.kv_heads * ceil_div(args.heads / args.kv_heads, kAttendQueries);
  // A window straddles one page more than it fills, which should not cost a round of its own.
  add_splits(builder, args,
             std::max(builder.workspace.gpu.multiprocessors / columns, 1) + (args.window > 0 && size < 512 ? 1 : 0));
  if (builder.pass.spans) {
    append();
    const auto [grid, shared_bytes] = share_pairs(builder, args, kPlainRingBytes);
    builder.emit("attend span", width, grid, shared_bytes, args);
  } else {
    // A cache that another operation fills is two kernels old at least.
    args.appends = op.k && args.rows == 1;
    args.settled = !op.k || args.appends;
    if (!args.settled) append();
    builder.emit("attend", width, {args.splits, columns, args.rows}, attend_shared_bytes(size, shares), args);
  }
  merge(builder, args);
}

PackedArgs packed_args(PassBuilder& builder, const Attention& op, int size) {
  WeightStore& weights = builder.workspace.weights;
  const KvCache& cache = builder.workspace.program.caches[op.cache];
  const CacheLayout layout = lay_out(cache, size);
  int staged_bits = 0;
  for (const CachePart& part : layout.parts) staged_bits = std::max(staged_bits, part.code.bits % 32);
  return {attention_args(builder, op, layout.bytes()),
          layout,
          weights.floats(cache.centre),
          weights.floats(cache.gain),
          weights.floats(cache.key_weight),
          weights.derived(&cache, [&] { return mixed_first_centres(cache); }),
          {},
          kPackedHeaderBytes + 512 * staged_bits + 16};  // the last codes are read as two words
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
  const int source_bytes = kStagesOffset + kPackedStages * args.stage_bytes;
  if (builder.wide()) {
    builder.emit("packed flash attention", size, flash_grid(args), source_bytes, inner);
  } else {
    const int columns = args.kv_heads * ceil_div(args.heads / args.kv_heads, kTilePairs);
    add_splits(builder, inner, 2 * builder.workspace.gpu.multiprocessors / columns);
    const auto [grid, shared_bytes] = share_pairs(builder, inner, source_bytes);
    builder.emit(inner.pairs_in_block <= kTilePairs ? "packed attend" : "packed attend span", size, grid, shared_bytes,
                 inner);
    merge(builder, inner);
  }
  builder.emit("unmix", 0, {args.rows, head_runs, 1}, kAttentionWarps * args.head_size * 4, args);
}

}  // namespace

void plan(PassBuilder& builder, const Attention& op) {
  const KvCache& cache = builder.workspace.program.caches[op.cache];
  const bool shares = !cache.key_weight.empty();
  const bool plain = cache.key_type == CacheType::f16 && cache.value_type == CacheType::f16 &&
                     (!shares || (cache.head_size == 512 && 2 * cache.turning_pairs == kSharingWidth - 512));
  plain ? plan_f16(builder, op, padded_size_of(cache), shares) : plan_packed(builder, op, padded_size_of(cache));
}

}  // namespace hearth::cuda
