#pragma once

#include "device/cuda/kernels/attention_parts.cuh"

// Attention for one span of a prompt. A block takes 128 (token, query head) pairs of one KV head, and `Blocks` brings
// it the blocks of each page through shared memory. Pages lie at fixed positions, so a cut changes nothing.
namespace hearth::cuda {

constexpr int flash_columns(int size) { return size < kFlashColumns ? size : kFlashColumns; }

// Grid: (runs of pairs, KV heads, runs of kFlashColumns output dimensions). Rows g and g + 8 of a warp are neighbours.
template <class Blocks>
struct Flash {
  static constexpr int kKeyBlocks = Blocks::kKeyBlocks, kValueBlocks = Blocks::kValueBlocks, kSize = 64 * kKeyBlocks;
  static constexpr bool kHoldsQueries = kSize <= 64;  // wider ones are read again, from the L1 cache

  // The longest runs come first.
  static HEARTH_DEVICE int first_pair_of(int thread) {
    return (blocks_x() - 1 - block_x()) * kFlashRows + thread / 4 * 2;
  }

  // Takes nothing over from run() but the sums, which leaves them the registers.
  static HEARTH_DEVICE void finish(const AttentionArgs& args, const Floats (&sums)[kValueBlocks * 8],
                                   const RunningSoftmax<2>& softmax) {
    const int group = fresh(args.heads) / fresh(args.kv_heads);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int pair = first_pair_of(fresh(thread_index())) + half;
      const int row = pair / group, head = block_y() * group + pair % group;
      const float factor = softmax_factor(args, head, softmax.best[half], warp_sum<4>(softmax.total[half]));
      if (row >= args.rows) continue;
#pragma unroll
      for (int i = 0; i < kValueBlocks * 8; ++i) {
        const int dimension = block_z() * kFlashColumns + 8 * i + 2 * index_in_quad();
        if (dimension >= args.head_size) break;
        const auto result = [&](int e) {
          return sums[i][2 * half + e] * factor * output_gate(args, row, head, dimension + e);
        };
        store_pair(args.out, row, head * args.head_size + dimension, result(0), result(1));
      }
    }
  }

  static HEARTH_DEVICE void run(const Blocks::Args& args) {
    await_inputs(args.trace);
    const RowInfo start = row_info(args.table, 0);
    const int group = args.heads / args.kv_heads, last_pair = args.rows * group - 1;
    const auto position_of = [&](int pair) { return start.position + lesser(pair, last_pair) / group; };
    const PageRange pages{same_in_warp(first_visible(args, position_of(first_pair_of(0))) / kPageTokens),
                          same_in_warp(position_of(first_pair_of(0) + kFlashRows - 1) / kPageTokens)};
    const int pair = first_pair_of(thread_index());
    const int position[2] = {position_of(pair), position_of(pair + 1)};
    const float scale[2] = {score_scale(args, position[0]), score_scale(args, position[1])};
    const auto* queries =
        reinterpret_cast<const Words<4>*>(prompt_query(args, kSize, block_y(), lesser(pair, last_pair & ~1))) +
        index_in_quad();
    Blocks blocks(args, start, block_y(), pages, block_z() * kValueBlocks);

    Words<4> held[4];
    const auto hold = [&](int block) {
#pragma unroll
      for (int i = 0; i < 4; ++i) held[i] = queries[4 * (4 * block + i)];
    };
    if constexpr (kHoldsQueries) hold(0);
    RunningSoftmax<2> softmax;
    Floats sums[kValueBlocks * 8] = {};
#pragma unroll 1
    for (int page = pages.first; page <= pages.last; ++page) {
      Floats scores[8] = {};
      const auto score_block = [&](int block) {
        if constexpr (!kHoldsQueries) hold(block);
        const uint8_t* data = blocks.next(page, block);
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          const Words<4> keys = Blocks::keys(data, i % 8, i / 8);
          mma(scores[i % 8], held[i / 8 * 2], keys[0], keys[1]);
          mma(scores[i % 8], held[i / 8 * 2 + 1], keys[2], keys[3]);
        }
      };
      if constexpr (Blocks::kDecodes) {  // unrolled, it would spill
#pragma unroll 1
        for (int block = 0; block < kKeyBlocks; ++block) score_block(block);
      } else {
#pragma unroll
        for (int block = 0; block < kKeyBlocks; ++block) score_block(block);
      }
      mask_scores(args, scores, page, position, scale);
      softmax.take(scores);
#pragma unroll
      for (int block = 0; block < kValueBlocks; ++block) {
        const uint8_t* data = blocks.next(page, kKeyBlocks + block);
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          if (i < 8) softmax.rescale(sums[8 * block + i]);
          softmax.add_values(sums[8 * block + i % 8], i / 8, Blocks::values(data, block, i % 8, i / 8));
        }
      }
    }
    finish(args, sums, softmax);
  }
};

}  // namespace hearth::cuda
