// Attention over a cache with quantised parts. Queries come mixed from the kernel "pack", and results go to "unmix".
#include "device/cuda/kernels/flash.cuh"
#include "device/cuda/kernels/packed_blocks.cuh"

namespace hearth::cuda {
namespace {

// For generated tokens. Grid: (splits, KV heads times runs of kPackedQueries heads, rows). A block takes every page
// whose number is its own modulo the splits, for as many tokens of a span as fit, so a guess costs no reading. Warp w
// scores eight of a page's keys, and sums eight dimensions in each block of values.
template <int Size>
struct PackedAttend {
  static constexpr int kBlocks = Size / 64;
  using Blocks = PackedBlocks<kBlocks, kBlocks>;

  static HEARTH_DEVICE void run(const PackedArgs& args) {
    const RowInfo start = row_info(args.table, block_z());
    const int group = args.heads / args.kv_heads, kv_head = block_y() % args.kv_heads;
    const int first_head = block_y() / args.kv_heads * kPackedQueries,
              heads = lesser(kPackedQueries, group - first_head);
    const int most_rows = kPackedQueries / heads;
    if (start.index_in_span % most_rows != 0) return;
    const int rows = lesser(most_rows, start.span_rows - start.index_in_span), pairs = rows * heads;
    const auto split_from = [&](int page) { return (block_x() + args.splits - page % args.splits) % args.splits; };
    PageRange pages = visible_pages(args, start.position);
    pages = {pages.first + split_from(pages.first), (start.position + rows - 1) / kPageTokens};
    if (pages.first > pages.last) return;

    int position[2], index[2];  // the second among [row][head]
    float scale[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int pair = lesser(quad_index() + 8 * half, pairs - 1);
      position[half] = start.position + pair / heads;
      scale[half] = score_scale(args, position[half] + args.ahead);
      index[half] = (block_z() + pair / heads) * args.heads + kv_head * group + first_head + pair % heads;
    }
    const auto* queries = reinterpret_cast<const Words<4>*>(args.queries) + index_in_quad();
    const unsigned reach = args.window > 0 ? args.window : 1U << 31;
    await_inputs_and_release(args.trace);

    Blocks blocks(args, start, kv_head, pages, args.splits, 0);
    RunningSoftmax<2> softmax;
    Floats sums[kBlocks] = {};
#pragma unroll 1
    for (int page = pages.first; page <= pages.last; page += args.splits) {
      if (const int later = page + 2 * args.splits; later <= pages.last && warp_index() == 0 && is_elected()) {
        prefetch(packed_page(args, start, later, kv_head), args.layout.bytes());
      }
      Floats own{};
#pragma unroll 1
      for (int block = 0; block < kBlocks; ++block) {
        const uint8_t* keys = blocks.next(page, block);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
          const auto query = [&](int which) { return queries[index[which] * (Size / 8) + 8 * block + 4 * half]; };
          add_scores(own, query(0), query(1), Blocks::keys(keys, warp_index(), half));
        }
      }
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        const bool visible =
            static_cast<unsigned>(position[e / 2] - page * kPageTokens - key_of(warp_index(), e)) < reach;
        own[e] = visible ? own[e] * scale[e / 2] : kMinusInfinity;
      }
      shared_at<Floats>(kScoresOffset)[thread_index()] = own;
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) {
        const uint8_t* values = blocks.next(page, kBlocks + block);
        if (block == 0) {
          Floats scores[8];
#pragma unroll
          for (int i = 0; i < 8; ++i) scores[i] = shared_at<Floats>(kScoresOffset)[32 * i + lane_index()];
          softmax.take(scores);
        }
        softmax.rescale(sums[block]);
#pragma unroll
        for (int half = 0; half < 2; ++half)
          softmax.add_values(sums[block], half, Blocks::values(values, warp_index(), half));
      }
    }

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float total = warp_sum<4>(softmax.total[half]);
      if (quad_index() + 8 * half >= pairs) continue;
      // The merge counts splits from that of a token's first page.
      const int place = index[half] * args.splits + split_from(visible_pages(args, position[half]).first);
      auto* partial =
          reinterpret_cast<Pack<float, 2>*>(args.partials + place * Size) + 4 * warp_index() + index_in_quad();
#pragma unroll
      for (int i = 0; i < kBlocks; ++i) partial[32 * i] = {sums[i][2 * half], sums[i][2 * half + 1]};
      if (warp_index() + index_in_quad() == 0)
        reinterpret_cast<Pack<float, 2>*>(args.totals)[place] = {softmax.best[half], total};
    }
  }
};

template <int Size>
void add_size(KernelTable& table) {
  table[{"packed attend", Size}] = kernel_of<PackedAttend<Size>, PackedArgs, kAttentionThreads, 2>();
  table[{"packed flash attention", Size}] = kernel_of<Flash<Size, PackedBlocks>, PackedArgs, kAttentionThreads>();
}

}  // namespace

void add_packed_attend_kernels(KernelTable& table) {
  add_size<64>(table);
  add_size<128>(table);
  add_size<256>(table);
  add_size<512>(table);
}

}  // namespace hearth::cuda
