#pragma once

#include "device/cuda/kernels/attention_parts.cuh"

// Attention for generated tokens that reads a page once for all the tokens of a span and all the query heads of a KV
// head. It deals out pages and orders every sum as attend.cu does, so a token gets the same bits from either.
namespace hearth::cuda {

// Counted from the newest, a block takes the page of its own number, and in later rounds that of the opposite one.
struct DealtPages {
  int first, last;  // turns
  int newest, splits;

  HEARTH_DEVICE DealtPages(PageRange visible, int count)
      : first(0),
        last(greater(0, (visible.last - visible.first + 1 + block_x()) / count - 1)),
        newest(visible.last),
        splits(count) {}

  HEARTH_DEVICE int page(int turn) const {
    return turn == 0 ? newest - block_x() : newest + 1 + block_x() - (turn + 1) * splits;
  }
};

// Grid: (splits, KV heads times runs of query heads, rows). The block of a row takes the rows after it too, as far as
// they fit and lie in the same page, from which their pages are dealt; the blocks of those rows do nothing.
//
// Warp w scores eight of a page's keys and sums eight dimensions in each block of values, for every tile of pairs. In
// between, it takes the softmax of tile w.
template <class Blocks, int Tiles>
struct AttendSpan {
  static constexpr int kBlocks = Blocks::kKeyBlocks, kSize = 64 * kBlocks;
  static constexpr int kRowWords = query_stride(kSize) / 8;

  // A block's pairs of token and query head, token by token.
  struct Pairs {
    int heads, count;
    int first_index;

    HEARTH_DEVICE int of_lane(int tile, int half) const { return kTilePairs * tile + quad_index() + 8 * half; }
    // Among [row][head].
    HEARTH_DEVICE int index(const AttentionArgs& args, int pair) const {
      return first_index + pair + pair / heads * (args.heads - heads);
    }
  };

  // A lane's eight slots, 32 apart. They hold its scores, and then its weights and by how much the sums shrink.
  static HEARTH_DEVICE Floats* slots_of(const AttentionArgs& args, int tile) {
    return shared_at<Floats>(args.scores_offset) + tile * kAttentionThreads + lane_index();
  }

  static HEARTH_DEVICE Words<4>* queries_of(const AttentionArgs& args) {
    return shared_at<Words<4>>(args.scores_offset + span_scores_bytes(args.pairs_in_block));
  }

  static HEARTH_DEVICE void score_page(const AttentionArgs& args, const Pairs& pairs, Blocks& blocks, int turn) {
    Floats scores[Tiles][2] = {};
#pragma unroll 1
    for (int block = 0; block < kBlocks; ++block) {
      const uint8_t* data = blocks.next(turn, block);
      const Words<4> keys[2] = {Blocks::keys(data, warp_index(), 0), Blocks::keys(data, warp_index(), 1)};
      const Words<4>* queries = queries_of(args) + 8 * block + index_in_quad();
#pragma unroll
      for (int tile = 0; tile < Tiles; ++tile) {
        if (tile > 0 && kTilePairs * tile >= pairs.count) break;
        const Words<4>* low = queries + lesser(pairs.of_lane(tile, 0), pairs.count - 1) * kRowWords;
        const Words<4>* high = queries + lesser(pairs.of_lane(tile, 1), pairs.count - 1) * kRowWords;
#pragma unroll
        for (int half = 0; half < 2; ++half) add_scores(scores[tile][half], low[4 * half], high[4 * half], keys[half]);
      }
    }
#pragma unroll
    for (int tile = 0; tile < Tiles; ++tile) {
      if (tile > 0 && kTilePairs * tile >= pairs.count) break;
      const auto sum = [&](int e) { return scores[tile][0][e] + scores[tile][1][e]; };
      slots_of(args, tile)[32 * warp_index()] = {sum(0), sum(1), sum(2), sum(3)};
    }
  }

  static HEARTH_DEVICE void weigh_page(const AttentionArgs& args, const Pairs& pairs, int first_position, int page,
                                       RunningSoftmax<2>& softmax) {
    int position[2];
    float scale[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      position[half] = first_position + lesser(pairs.of_lane(warp_index(), half), pairs.count - 1) / pairs.heads;
      scale[half] = score_scale(args, position[half] + args.ahead);
    }
    Floats* slots = slots_of(args, warp_index());
    Floats scores[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) scores[i] = slots[32 * i];
    mask_scores(args, scores, page, position, scale);
    softmax.take(scores);
#pragma unroll
    for (int i = 0; i < 4; ++i) reinterpret_cast<Words<4>*>(slots)[32 * i] = softmax.weights[i];
    slots[32 * 4] = {softmax.shrink[0], softmax.shrink[1]};
  }

  static HEARTH_DEVICE void sum_page(const AttentionArgs& args, const Pairs& pairs, Blocks& blocks, int turn,
                                     Floats (&sums)[Tiles][kBlocks]) {
    RunningSoftmax<2> weighed;
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const uint8_t* data = blocks.next(turn, kBlocks + block);
      const Words<4> values[2] = {Blocks::values(data, block, warp_index(), 0),
                                  Blocks::values(data, block, warp_index(), 1)};
#pragma unroll
      for (int tile = 0; tile < Tiles; ++tile) {
        if (tile > 0 && kTilePairs * tile >= pairs.count) break;
        if (Tiles > 1 || block == 0) {
          const Floats* slots = slots_of(args, tile);
#pragma unroll
          for (int i = 0; i < 4; ++i) weighed.weights[i] = reinterpret_cast<const Words<4>*>(slots)[32 * i];
#pragma unroll
          for (int half = 0; half < 2; ++half) weighed.shrink[half] = slots[32 * 4][half];
        }
        weighed.rescale(sums[tile][block]);
#pragma unroll
        for (int half = 0; half < 2; ++half) weighed.add_values(sums[tile][block], half, values[half]);
      }
    }
  }

  static HEARTH_DEVICE void store_partials(const AttentionArgs& args, const Pairs& pairs,
                                           const Floats (&sums)[Tiles][kBlocks], const RunningSoftmax<2>& softmax) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float total = warp_sum<4>(softmax.total[half]);
#pragma unroll
      for (int tile = 0; tile < Tiles; ++tile) {
        if (pairs.of_lane(tile, half) >= pairs.count) break;
        const int place = pairs.index(args, pairs.of_lane(tile, half)) * args.splits + block_x();
        auto* partial =
            reinterpret_cast<Pack<float, 2>*>(args.partials + place * kSize) + 4 * warp_index() + index_in_quad();
#pragma unroll
        for (int i = 0; i < kBlocks; ++i) partial[32 * i] = {sums[tile][i][2 * half], sums[tile][i][2 * half + 1]};
        if (tile == warp_index() && index_in_quad() == 0)
          reinterpret_cast<Pack<float, 2>*>(args.totals)[place] = {softmax.best[half], total};
      }
    }
  }

  static HEARTH_DEVICE void run(const Blocks::Args& args) {
    const RowInfo start = row_info(args.table, block_z());
    const int group = args.heads / args.kv_heads, kv_head = block_y() % args.kv_heads;
    const int first_head = block_y() / args.kv_heads * args.pairs_in_block;
    const int heads = lesser(args.pairs_in_block, group - first_head), most_rows = args.pairs_in_block / heads;
    const int slot = start.position % kPageTokens;
    const PageRange visible = visible_pages(args, start.position);
    if (lesser(start.index_in_span, slot) % most_rows != 0 || visible.last - block_x() < visible.first) return;
    const int rows = lesser(most_rows, lesser(start.span_rows - start.index_in_span, kPageTokens - slot));
    const Pairs pairs{heads, rows * heads, block_z() * args.heads + kv_head * group + first_head};
    const DealtPages pages(visible, args.splits);
    const auto ask_for = [&](int turn) {
      if (turn <= pages.last && warp_index() == 7 && is_elected())
        Blocks::ask_for(args, start, pages.page(turn), kv_head);
    };
    ask_for(0);
    await_inputs_and_release(args.trace);

    // These land with the first block.
#pragma unroll 1
    for (int i = thread_index(); i < pairs.count * (kSize / 8); i += kAttentionThreads) {
      const int pair = i / (kSize / 8), eight = i % (kSize / 8);
      copy_async(queries_of(args) + pair * kRowWords + eight,
                 args.queries + pairs.index(args, pair) * kSize + 8 * eight);
    }
    Blocks blocks(args, start, kv_head, pages, 0);
    RunningSoftmax<2> softmax;
    Floats sums[Tiles][kBlocks] = {};
#pragma unroll 1
    for (int turn = 0; turn <= pages.last; ++turn) {
      ask_for(turn + 1);
      score_page(args, pairs, blocks, turn);
      sync_block();
      if (kTilePairs * warp_index() < pairs.count) weigh_page(args, pairs, start.position, pages.page(turn), softmax);
      sum_page(args, pairs, blocks, turn, sums);
    }
    store_partials(args, pairs, sums, softmax);
  }
};

}  // namespace hearth::cuda
