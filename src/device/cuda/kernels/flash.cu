// Attention for one span of a prompt. A block takes 128 (token, query head) pairs of one KV head, and streams the
// blocks of each page through a ring in shared memory. Pages lie at fixed positions, so a cut changes nothing.
#include "device/cuda/kernels/attention_parts.cuh"

namespace hearth::cuda {
namespace {

constexpr int kStages = kFlashSharedBytes / (2 * kBlockHalves);

// Grid: (runs of pairs, KV heads, runs of kFlashColumns output dimensions).
template <int Size>
struct Flash {
  static constexpr int kKeyBlocks = Size / 64;
  static constexpr int kValueBlocks = (Size < kFlashColumns ? Size : kFlashColumns) / 64;
  static constexpr int kBlocks = kKeyBlocks + kValueBlocks;
  static constexpr bool kHoldsQueries = Size <= 64;  // wider ones are read again, from the L1 cache

  static HEARTH_DEVICE void run(const AttentionArgs& args) {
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

    // Starts the copy of block `block`, counted from the start of `page`, which is number `count` overall.
    const auto feed = [&](int page, int block, int count) {
      page += block / kBlocks;
      block %= kBlocks;
      if (page <= last_page) {
        const uint16_t* from = page_of<Size>(args, page_id(args, start, page), block_y()) + 8 * thread_index() +
                               (block < kKeyBlocks ? block : block + block_z() * kValueBlocks) * kBlockHalves;
        uint16_t* to = shared_at<uint16_t>(0) + count % kStages * kBlockHalves + 8 * thread_index();
        copy_async(to, from);
        copy_async(to + kBlockHalves / 2, from + kBlockHalves / 2);
      }
      commit_copies();
    };
    unsigned count = 0;
    const auto next_block = [&](int page, int block) {
      wait_for_copies<kStages - 2>();
      sync_block();
      feed(page, block + kStages - 1, static_cast<int>((count + kStages - 1) % kStages));
      return shared_at<Words<4>>(0) + count++ % kStages * (kBlockHalves / 8) + lane_index();
    };
#pragma unroll
    for (int block = 0; block < kStages - 1; ++block) feed(first_page, block, block);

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
#pragma unroll
      for (int block = 0; block < kKeyBlocks; ++block) {
        if constexpr (!kHoldsQueries) {
#pragma unroll
          for (int i = 0; i < 4; ++i) held[i / 2][i % 2] = queries[query[i % 2] + (2 * block + i / 2) * 4];
        }
        const Words<4>* keys = next_block(page, block);
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          const auto& q = held[(kHoldsQueries ? 2 * block : 0) + i / 8];
          add_scores(scores[i % 8], q[0], q[1], keys[i % 8 * 64 + i / 8 * 32]);
        }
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
        const Words<4>* values = next_block(page, kKeyBlocks + block);
#pragma unroll
        for (int i = 0; i < 16; ++i) {
          if (i < 8) softmax.rescale(sums[8 * block + i]);
          softmax.add_values(sums[8 * block + i % 8], i / 8, values[i % 8 * 64 + i / 8 * 32]);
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

}  // namespace

void add_flash_kernels(KernelTable& table) {
  table[{"flash attention", 64}] = kernel_of<Flash<64>, AttentionArgs, kAttentionThreads, 2>();
  table[{"flash attention", 128}] = kernel_of<Flash<128>, AttentionArgs, kAttentionThreads>();
  table[{"flash attention", 256}] = kernel_of<Flash<256>, AttentionArgs, kAttentionThreads>();
  table[{"flash attention", 512}] = kernel_of<Flash<512>, AttentionArgs, kAttentionThreads>();
}

}  // namespace hearth::cuda
