// Attention for generated tokens. A token's pages are dealt out to `splits` blocks for each KV head, which read each
// page once for all of that head's queries; a second kernel merges their results.
#include "device/cuda/kernels/attention_parts.cuh"

namespace hearth::cuda {
namespace {

struct PageRange {
  int first, last;
};

HEARTH_DEVICE PageRange visible_pages(const AttentionArgs& args, int position) {
  return {first_visible(args, position) / kPageTokens, position / kPageTokens};
}

// Warp w holds columns 8w to 8w + 7 of each block: eight keys, or eight dimensions of the values.
template <int Size>
struct PageSlice {
  Words<4> part[Size / 32];

  HEARTH_DEVICE void load(const uint16_t* blocks) {
#pragma unroll
    for (int i = 0; i < Size / 32; ++i) {
      part[i] = *reinterpret_cast<const Words<4>*>(blocks + i / 2 * kBlockHalves + warp_index() * 512 + i % 2 * 256 +
                                                   lane_index() * 8);
    }
  }

  // The page may have been loaded before the token's own key and value were written.
  HEARTH_DEVICE void insert_key(const uint16_t* key, int slot) {
    if (interleave(8 * warp_index() + quad_index()) != slot) return;
#pragma unroll
    for (int i = 0; i < Size / 32; ++i)
      part[i] = *reinterpret_cast<const Words<4>*>(key + 32 * i + 8 * index_in_quad());
  }

  HEARTH_DEVICE void insert_value(const uint16_t* value, int slot) {
#pragma unroll
    for (int i = 0; i < Size / 32 * 4; ++i) {
      if (i / 4 % 2 * 16 + 4 * index_in_quad() + i % 4 != slot / 2) continue;
      const uint32_t half = value[i / 8 * 64 + 8 * warp_index() + quad_index()];
      part[i / 4][i % 4] = permute_bytes(part[i / 4][i % 4], half, slot % 2 == 0 ? 0x3254 : 0x5410);
    }
  }
};

// Memory has little else to do until the output's product starts.
HEARTH_DEVICE void prefetch_next_weights(const AttentionArgs& args, int active_splits) {
  if (args.next_pieces == 0 || !is_elected()) return;
  const int warps = 8 * active_splits * args.kv_heads;
#pragma unroll 1
  for (int i = (block_y() * active_splits + block_x()) * 8 + warp_index(); i < args.next_pieces; i += warps) {
    prefetch(args.next_weights + static_cast<int64_t>(i) * args.next_stride, kPrefetchPiece);
  }
}

// Grid: (splits, KV heads times runs of 16 queries, rows).
template <int Size>
struct Attend {
  static constexpr int kStride = Size + 32;  // between rows of halves in shared memory: 16 queries, key, value
  static constexpr int kPageBytes = 4 * kPageTokens * Size;

  static HEARTH_DEVICE void run(const AttentionArgs& args) {
    const RowInfo row = row_info(args.table, block_z());
    const PageRange range = visible_pages(args, row.position);
    int page = range.first + block_x();
    if (page > range.last) return;
    const int group = args.heads / args.kv_heads, kv_head = block_y() % args.kv_heads;
    const int first_query = block_y() / args.kv_heads * 16, queries = lesser(16, group - first_query);
    const int first_head = kv_head * group + first_query;
    const auto address = [&](int index) {
      return page_of<Size>(args, page_id(args, row, lesser(index, range.last)), kv_head);
    };
    const auto ask_for = [&](int index, const uint16_t* data) {
      if (index <= range.last && is_elected()) prefetch(data + warp_index() * (kPageBytes / 16), kPageBytes / 8);
    };

    const uint16_t* current = address(page);
    const uint16_t* next = address(page + args.splits);
    const uint16_t* later = address(page + 2 * args.splits);
    if (!args.settled) wait_for_previous_kernel();
    PageSlice<Size> keys, values;
    keys.load(current);
    values.load(current + kPageTokens * Size);
    ask_for(page + args.splits, next);
    tabulate_rotation<Size>(args, row.position);
    const float scale = score_scale(args, row.position);
    const bool appends = args.appends && (range.last - page) % args.splits == 0;
    uint16_t* newest = address(range.last);
    ask_for(page + 2 * args.splits, later);
    sync_block();
    await_inputs_and_release(args.trace);

    auto* halves = shared_at<uint16_t>(append_shared_bytes(Size));
    const int slot = row.position % kPageTokens;
#pragma unroll 1
    for (int i = warp_index(); i < queries + (appends ? 2 : 0); i += 8) {
      const auto kind = static_cast<HeadKind>(greater(0, i - queries + 1));
      uint16_t* to = halves + (kind == kQuery ? i : 15 + kind) * kStride;
      prepare_head<Size>(args, kind, block_z(), kind == kQuery ? first_head + i : kv_head, [&](int at, uint16_t half) {
        to[at] = half;
        if (kind != kQuery && first_query == 0) write_cache<Size>(newest, kind, slot, at, half);
      });
    }
    sync_block();
    stamp(args.trace, &Trace::prepared);
    prefetch_next_weights(args, lesser(args.splits, range.last - range.first + 1));

    RunningSoftmax softmax;
    Floats sums[Size / 64] = {};
    auto* exchange = reinterpret_cast<Floats*>(halves + 18 * kStride);  // [2][warp][lane]
    const int oldest = first_visible(args, row.position);
    for (int turn = 0;; turn ^= 256) {
      const bool inserts = appends && page == range.last;
      if (inserts) keys.insert_key(halves + 16 * kStride, slot);
      Floats own[2] = {};
#pragma unroll
      for (int i = 0; i < Size / 32; ++i) {
        const auto query = [&](int index) {
          return index < queries
                     ? *reinterpret_cast<const Words<4>*>(halves + index * kStride + 32 * i + 8 * index_in_quad())
                     : Words<4>{};
        };
        add_scores(own[i % 2], query(quad_index()), query(quad_index() + 8), keys.part[i]);
      }
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const int key = page * kPageTokens + key_of(warp_index(), e);
        own[0][e] = key >= oldest && key <= row.position ? (own[0][e] + own[1][e]) * scale : kMinusInfinity;
      }
      exchange[turn + thread_index()] = own[0];
      if (inserts) values.insert_value(halves + 17 * kStride, slot);
      sync_block();
      Floats scores[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) scores[i] = exchange[turn + 32 * i + lane_index()];
      softmax.take(scores, queries > 8);

      page += args.splits;
      const bool more = page <= range.last;
      if (more) keys.load(next);
#pragma unroll
      for (int i = 0; i < Size / 32; ++i) {
        if (i % 2 == 0) softmax.rescale(sums[i / 2]);
        softmax.add_values(sums[i / 2], i % 2, values.part[i]);
      }
      if (!more) break;
      values.load(next + kPageTokens * Size);
      next = later;
      later = address(page + 2 * args.splits);
      ask_for(page + 2 * args.splits, later);
    }

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float total = warp_sum<4>(softmax.total[half]);
      if (quad_index() + 8 * half >= queries) continue;
      const int index = (block_z() * args.heads + first_head + quad_index() + 8 * half) * args.splits + block_x();
      auto* partial =
          reinterpret_cast<Pack<float, 2>*>(args.partials + index * Size) + 4 * warp_index() + index_in_quad();
#pragma unroll
      for (int i = 0; i < Size / 64; ++i) partial[32 * i] = {sums[i][2 * half], sums[i][2 * half + 1]};
      if (warp_index() + index_in_quad() == 0)
        reinterpret_cast<Pack<float, 2>*>(args.totals)[index] = {softmax.best[half], total};
    }
  }
};

// Grid: (runs of 64 dimensions, heads, rows). Sixteen threads take each sixteenth of the splits.
struct Merge {
  static HEARTH_DEVICE void run(const AttentionArgs& args) {
    const int head = block_y(), row = block_z();
    const PageRange range = visible_pages(args, row_info(args.table, row).position);
    const int active = lesser(args.splits, range.last - range.first + 1);
    const int part = thread_index() / 16, first = (row * args.heads + head) * args.splits;
    const int dimension = 64 * block_x() + thread_index() % 64;
    const bool stores = thread_index() < 64 && dimension < args.head_size;
    const float gate = stores ? output_gate(args, row, head, dimension) : 0;
    if (args.sinks != nullptr && thread_index() == 0) prefetch(args.sinks + head / 4 * 4, 16);
    let_next_kernel_start();  // the planner counts the two kernels of attention as one
    await_inputs(args.trace);

    Floats partials[kMaxSplits / 16];
    Pack<float, 2> totals[kMaxSplits / 16];
    float best = kNoScore;
#pragma unroll
    for (int i = 0; i < kMaxSplits / 16; ++i) {
      const bool present = 16 * i + part < active;
      const int index = first + 16 * i + part;
      const float* from = args.partials + index * args.padded_size + 64 * block_x() + thread_index() % 16 * 4;
      partials[i] = present ? *reinterpret_cast<const Floats*>(from) : Floats{};
      totals[i] = present ? reinterpret_cast<const Pack<float, 2>*>(args.totals)[index] : Pack<float, 2>{kNoScore, 0};
      best = fmaxf(best, totals[i][0]);
    }
    Floats sum{};
    float total = 0;
#pragma unroll
    for (int i = 0; i < kMaxSplits / 16; ++i) {
      const float weight = fast_exp2(totals[i][0] - best);
      total = fmaf(totals[i][1], weight, total);
#pragma unroll
      for (int e = 0; e < 4; ++e) sum[e] = fmaf(partials[i][e], weight, sum[e]);
    }
    auto* sums = shared_at<float>(0);
    auto* part_totals = shared_at<Pack<float, 2>>(16 * 64 * 4);
    shared_at<Floats>(0)[thread_index()] = sum;
    if (thread_index() % 16 == 0) part_totals[part] = {best, total};
    sync_block();
    if (!stores) return;

#pragma unroll
    for (int i = 0; i < 16; ++i) best = fmaxf(best, part_totals[i][0]);
    float result = 0;
    total = 0;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      const float weight = fast_exp2(part_totals[i][0] - best);
      total = fmaf(part_totals[i][1], weight, total);
      result = fmaf(sums[64 * i + thread_index()], weight, result);
    }
    store(args.out, row, head * args.head_size + dimension, result * softmax_factor(args, head, best, total) * gate);
  }
};

// A block for each token writes its keys and values, and for a prompt its queries.
template <int Size>
struct Append {
  static HEARTH_DEVICE void run(const AttentionArgs& args) {
    await_inputs_and_release(args.trace);
    const RowInfo row = row_info(args.table, block_x());
    tabulate_rotation<Size>(args, row.position);
    const int page = page_id(args, row, row.position / kPageTokens);
    sync_block();
    const int cached = args.k.data != nullptr ? 2 * args.kv_heads : 0;
#pragma unroll 1
    for (int i = warp_index(); i < cached + (args.queries != nullptr ? args.heads : 0); i += 8) {
      const auto kind = static_cast<HeadKind>(i < cached ? 1 + i % 2 : 0);
      const int head = i < cached ? i / 2 : i - cached;
      prepare_head<Size>(args, kind, block_x(), head, [&](int at, uint16_t half) {
        if (kind == kQuery) {
          args.queries[(static_cast<int64_t>(block_x()) * args.heads + head) * Size + at] = half;
        } else {
          write_cache<Size>(page_of<Size>(args, page, head), kind, row.position % kPageTokens, at, half);
        }
      });
    }
  }
};

template <int Size>
void add_size(KernelTable& table) {
  table[{"attend", Size}] = kernel_of<Attend<Size>, AttentionArgs, kAttentionThreads, Size <= 256 ? 2 : 1>();
  table[{"append", Size}] = kernel_of<Append<Size>, AttentionArgs, kAttentionThreads>();
}

}  // namespace

void add_attend_kernels(KernelTable& table) {
  add_size<64>(table);
  add_size<128>(table);
  add_size<256>(table);
  add_size<512>(table);
  table[{"merge", 0}] = kernel_of<Merge, AttentionArgs, 256>();
}

}  // namespace hearth::cuda
