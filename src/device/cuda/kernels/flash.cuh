#pragma once

#include "device/cuda/kernels/attention_parts.cuh"

// Attention for one span of a prompt. A block takes 128 (token, query head) pairs of one KV head, and a Source brings
// it the blocks of each page through shared memory. Pages lie at fixed positions, so a cut changes nothing.
namespace hearth::cuda {

// Grid: (runs of pairs, KV heads, runs of kFlashColumns output dimensions).
template <int Size, template <int, int> class Source>
struct Flash {
  static constexpr int kKeyBlocks = Size / 64;
  static constexpr int kValueBlocks = (Size < kFlashColumns ? Size : kFlashColumns) / 64;
  static constexpr bool kHoldsQueries = Size <= 64;  // wider ones are read again, from the L1 cache

  using Blocks = Source<kKeyBlocks, kValueBlocks>;

  static HEARTH_DEVICE void run(const Blocks::Args& args) {
    await_inputs(args.trace);
    const RowInfo start = row_info(args.table, 0);
    const int group = args.heads / args.kv_heads, pairs = args.rows * group;
    const int first_pair = (blocks_x() - 1 - block_x()) * kFlashRows;  // the longest first
    const int first_page = first_visible(args, start.position + first_pair / group) / kPageTokens;
    const int last_page = (start.position + (lesser(first_pair + kFlashRows, pairs) - 1) / group) / kPageTokens;

    const auto pair_of = [&](int half) { return first_pair + 16 * warp_index() + quad_index() + 8 * half; };
    int position[2], query[2];  // the second in 16 bytes
    float scale[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int pair = lesser(pair_of(half), pairs - 1), row = pair / group;
      position[half] = start.position + row;
      scale[half] = score_scale(args, position[half]);
      query[half] = (row * args.heads + block_y() * group + pair % group) * (Size / 8) + index_in_quad();
    }
    const auto* queries = reinterpret_cast<const Words<4>*>(args.queries);
    const unsigned reach = args.window > 0 ? args.window : 1U << 31;

    Blocks blocks(args, start, {first_page, last_page});

    Words<4> held[kHoldsQueries ? Size / 32 : 2][2];
    if constexpr (kHoldsQueries) {
#pragma unroll
      for (int i = 0; i < Size / 16; ++i) held[i / 2][i % 2] = queries[query[i % 2] + i / 2 * 4];
    }
    RunningSoftmax<2> softmax;
    Floats sums[kValueBlocks * 8] = {};
#pragma unroll 1
    for (int page = first_page; page <= last_page; ++page) {
      Floats scores[8] = {};
      const auto score_block = [&](int block) {
        if constexpr (!kHoldsQueries) {
#pragma unroll
          for (int i = 0; i < 4; ++i) held[i / 2][i % 2] = queries[query[i % 2] + (2 * block + i / 2) * 4];
        }
        const auto* keys = blocks.next(page, block);
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          const auto& q = held[(kHoldsQueries ? 2 * block : 0) + i / 8];
          add_scores(scores[i % 8], q[0], q[1], Blocks::keys(keys, i % 8, i / 8));
        }
      };
      if constexpr (Blocks::kDecodes) {  // unrolled, it would spill
#pragma unroll 1
        for (int block = 0; block < kKeyBlocks; ++block) score_block(block);
      } else {
#pragma unroll
        for (int block = 0; block < kKeyBlocks; ++block) score_block(block);
      }
#pragma unroll
      for (int i = 0; i < 32; ++i) {
        const int key = page * kPageTokens + key_of(i / 4, i % 4), half = i % 4 / 2;
        const bool visible = static_cast<unsigned>(position[half] - key) < reach;
        scores[i / 4][i % 4] = visible ? scores[i / 4][i % 4] * scale[half] : kMinusInfinity;
      }
      softmax.take(scores);
#pragma unroll
      for (int block = 0; block < kValueBlocks; ++block) {
        const auto* values = blocks.next(page, kKeyBlocks + block);
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          if (i < 8) softmax.rescale(sums[8 * block + i]);
          softmax.add_values(sums[8 * block + i % 8], i / 8, Blocks::values(values, i % 8, i / 8));
        }
      }
    }

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = position[half] - start.position, head = query[half] / (Size / 8) - row * args.heads;
      const float factor = softmax_factor(args, head, softmax.best[half], warp_sum<4>(softmax.total[half]));
      if (pair_of(half) >= pairs) continue;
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
};

}  // namespace hearth::cuda
