// Attention for single generated tokens over an f16 cache. A token's pages are dealt out to `splits` blocks for each KV
// head, which read each page once for all of that head's queries; a second kernel merges their results.
#include "device/cuda/kernels/attention_parts.cuh"

namespace hearth::cuda {
namespace {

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

  // `stride`: from one block's dimensions to the next one's.
  HEARTH_DEVICE void insert_value(const uint16_t* value, int stride, int slot) {
    if (slot % 32 / 8 != index_in_quad()) return;
#pragma unroll
    for (int block = 0; block < Size / 64; ++block) {
      const uint32_t half = value[stride * block + 8 * warp_index() + quad_index()];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const uint32_t selector = slot / 32 * 4 + slot % 8 / 2 != i ? 0x3210 : slot % 2 == 0 ? 0x3254 : 0x5410;
        part[2 * block + i / 4][i % 4] = permute_bytes(part[2 * block + i / 4][i % 4], half, selector);
      }
    }
  }
};

// Grid: (splits, KV heads times runs of kAttendQueries, rows). Pages are dealt out from the newest. The first block
// appends to that one, so in later rounds it comes last.
template <int Width>
struct Attend {
  using Shape = PageShape<Width>;
  static constexpr int kSize = Shape::kSize;
  static constexpr int kStride = query_stride(kSize);  // between the queries, key and value in shared memory
  static constexpr int kPageBytes = 2 * kPageTokens * Width;

  // Keys that are values too cross shared memory, which transposes them.
  static HEARTH_DEVICE uint8_t* crossing(int block) { return shared_memory() + (block - 1 - block / 4) * kBlockBytes; }

  static HEARTH_DEVICE void run(const AttentionArgs& args) {
    const RowInfo row = row_info(args.table, block_z());
    const PageRange range = visible_pages(args, row.position);
    int page = range.last - block_x(), next_page = range.last - 2 * args.splits + 1 + block_x();
    if (page < range.first) return;
    const int group = args.heads / args.kv_heads, kv_head = block_y() % args.kv_heads;
    const int first_query = block_y() / args.kv_heads * kAttendQueries,
              queries = lesser(kAttendQueries, group - first_query);
    const int first_head = kv_head * group + first_query;
    const auto id_of = [&](int index) { return page_id(args, row, greater(index, range.first)); };
    const auto ask_for = [&](int index, int id) {
      if (index < range.first || !is_elected()) return;
      prefetch(page_of<Width>(args, id, kv_head) + warp_index() * (kPageBytes / 16), kPageBytes / 8);
    };

    const int first_id = id_of(page);
    int next_id = id_of(next_page), later_id = id_of(next_page - args.splits);
    if (!args.settled) wait_for_previous_kernel();
    PageSlice<kSize> keys;
    PageSlice<Width - kSize> values;
    keys.load(page_of<Width>(args, first_id, kv_head));
    values.load(page_of<Width>(args, first_id, kv_head) + kPageTokens * kSize);
    ask_for(next_page, next_id);
    tabulate_rotation<kSize>(args, row.position + args.ahead);
    const float scale = score_scale(args, row.position + args.ahead);
    const bool appends = args.appends && block_x() == 0;
    sync_block();
    await_inputs_and_release(args.trace);

    auto* halves = shared_at<uint16_t>(attend_queries_offset(kSize, Shape::kShares));
    const uint16_t* own_key = halves + kAttendQueries * kStride;
#pragma unroll 1
    for (int i = warp_index(); i < queries + (appends ? 2 : 0); i += 8) {
      const auto kind = static_cast<HeadKind>(greater(0, i - queries + 1));
      uint16_t* to = halves + (kind == kQuery ? i : kAttendQueries - 1 + kind) * kStride;
      prepare_head<kSize>(args, kind, block_z(), kind == kQuery ? first_head + i : kv_head,
                          [&](int at, float number) { to[at] = to_half(number); });
    }
    sync_block();
    stamp(args.trace, &Trace::prepared);
    const int slot = row.position % kPageTokens;
    if (appends) {
      keys.insert_key(own_key, slot);
      values.insert_value(own_key + kStride, Shape::kShares ? kSize / 2 : 64, slot);
    }

    RunningSoftmax<1> softmax;
    Floats sums[kSize / 64] = {};
    auto* exchange = reinterpret_cast<Pack<float, 2>*>(halves + (kAttendQueries + 2) * kStride);  // [2][warp][lane]
    const uint16_t* query = halves + lesser(quad_index(), queries - 1) * kStride + 8 * index_in_quad();
    const int oldest = first_visible(args, row.position);
#pragma unroll 1
    for (int turn = 0;; turn ^= 256) {
      Floats own[2] = {};
#pragma unroll
      for (int i = 0; i < kSize / 32; ++i) {
        add_scores(own[i % 2], *reinterpret_cast<const Words<4>*>(query + 32 * i), {}, keys.part[i]);
        if (Shape::is_shared(i / 2))
          *reinterpret_cast<Words<4>*>(crossing(i / 2) + swizzled_keys(warp_index(), i % 2)) = keys.part[i];
      }
      const bool more = next_page >= range.first;
      const uint16_t* next = page_of<Width>(args, next_id, kv_head);
      if (more) keys.load(next);
      const auto score = [&](int e) {
        const int key = page * kPageTokens + key_of(warp_index(), e);
        return key >= oldest && key <= row.position ? (own[0][e] + own[1][e]) * scale : kMinusInfinity;
      };
      exchange[turn + thread_index()] = {score(0), score(1)};
      sync_block();
      Pack<float, 2> scores[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) scores[i] = exchange[turn + 32 * i + lane_index()];
      softmax.take(scores);
#pragma unroll
      for (int i = 0; i < kSize / 32; ++i) {
        if (i % 2 == 0) softmax.rescale(sums[i / 2]);
        softmax.add_values(sums[i / 2], i % 2,
                           Shape::is_shared(i / 2) ? swizzled_values(crossing(i / 2), warp_index(), i % 2)
                                                   : values.part[2 * Shape::stored_as(i / 2) - kSize / 32 + i % 2]);
      }
      if (!more) break;
      values.load(next + kPageTokens * kSize);
      page = next_page;
      next_page -= args.splits;
      ask_for(next_page, next_id = later_id);
      later_id = id_of(next_page - args.splits);
      if (Shape::kShares) sync_block();
    }

    const float total = warp_sum<4>(softmax.total[0]);
    if (quad_index() < queries) {
      const int index = (block_z() * args.heads + first_head + quad_index()) * args.splits + block_x();
      auto* partial =
          reinterpret_cast<Pack<float, 2>*>(args.partials + index * kSize) + 4 * warp_index() + index_in_quad();
#pragma unroll
      for (int i = 0; i < kSize / 64; ++i) partial[32 * i] = {sums[i][0], sums[i][1]};
      if (warp_index() + index_in_quad() == 0)
        reinterpret_cast<Pack<float, 2>*>(args.totals)[index] = {softmax.best[0], total};
    }
    for (int i = thread_index(); appends && first_query == 0 && i < kSize; i += kAttentionThreads) {
      write_cache<Width>(page_of<Width>(args, first_id, kv_head), kKey, slot, i, own_key[i]);
      write_cache<Width>(page_of<Width>(args, first_id, kv_head), kValue, slot, i, own_key[kStride + i]);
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

// Grid: (rows, any number of blocks that share a token's heads). Writes keys and values, and queries if they have room.
template <int Width>
struct Append {
  static constexpr int kSize = PageShape<Width>::kSize;

  static HEARTH_DEVICE void run(const AttentionArgs& args) {
    await_inputs_and_release(args.trace);
    const RowInfo row = row_info(args.table, block_x());
    tabulate_rotation<kSize>(args, row.position + args.ahead);
    const int page = page_id(args, row, row.position / kPageTokens);
    sync_block();
    const int cached = args.k.data != nullptr ? 2 * args.kv_heads : 0;
    const int count = cached + (args.queries != nullptr ? args.heads : 0);
#pragma unroll 1
    for (int i = 8 * block_y() + warp_index(); i < count; i += 8 * blocks_y()) {
      const auto kind = static_cast<HeadKind>(i < cached ? 1 + i % 2 : 0);
      const int head = i < cached ? i / 2 : i - cached;
      const QueryWriter query(args, kSize, block_x(), head);
      prepare_head<kSize>(args, kind, block_x(), head, [&](int at, float number) {
        const uint16_t half = to_half(number);
        if (kind == kQuery) {
          query.put(at, half);
        } else {
          write_cache<Width>(page_of<Width>(args, page, head), kind, row.position % kPageTokens, at, half);
        }
      });
    }
  }
};

template <int Width>
void add_width(KernelTable& table) {
  table[{"attend", Width}] = kernel_of<Attend<Width>, AttentionArgs, kAttentionThreads, Width <= 512 ? 2 : 1>();
  table[{"append", Width}] = kernel_of<Append<Width>, AttentionArgs, kAttentionThreads>();
}

}  // namespace

void add_attend_kernels(KernelTable& table) {
  add_width<128>(table);
  add_width<256>(table);
  add_width<512>(table);
  add_width<kSharingWidth>(table);
  add_width<1024>(table);
  table[{"merge", 0}] = kernel_of<Merge, AttentionArgs, 256>();
}

}  // namespace hearth::cuda
