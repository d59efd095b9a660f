// Matrix products for prompts, bound by the tensor cores.
//
// A block multiplies 256 rows by 128 tokens. Each warp decodes two tiles straight from global memory into operands;
// the tokens pass through a ring in shared memory, a chunk of 64 columns at a time.
#include "device/cuda/kernels/decode.cuh"
#include "device/cuda/kernels/product_parts.cuh"

namespace hearth::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kStages = 4;
constexpr int kStageBytes = kWideSharedBytes / kStages;
constexpr int kCopies = kStageBytes / 16 / kThreads;

using Sums = Floats[2][kWideTokens / 8];  // [tile][eight tokens]

// A token of the batch, or with experts a (token, rank) pair.
HEARTH_DEVICE int output_row(const WideArgs& args, const ExpertBatch& batch, int index) {
  return args.batches != nullptr ? args.pairs[batch.first + index] : batch.first + index;
}

// Copies chunks of the input into the ring. A token is a row of eight 16-byte pieces, swizzled against bank conflicts.
class Feed {
 public:
  HEARTH_DEVICE Feed(const WideArgs& args, const WideProduct& work, const ExpertBatch& batch) {
    const int token = thread_index() / 8, piece = thread_index() % 8;
    to_ = shared_memory() + token * 128 + (piece ^ token % 8) * 16;
    columns_left_ = work.product.matrix.columns - 8 * piece;
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const int row = output_row(args, batch, lesser(32 * i + token, batch.count - 1));
      from_[i] =
          row_of<uint16_t>(work.input, work.product.routing == Routing::spread ? row / args.used : row) + 8 * piece;
    }
  }

  // `chunk` counts from the start of the current unit.
  HEARTH_DEVICE void start(int chunk) const {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      copy_async(to_ + chunk % kStages * kStageBytes + i * 32 * 128, from_[i] + chunk * kChunkColumns,
                 chunk * kChunkColumns < columns_left_);
    }
    commit_copies();
  }

  HEARTH_DEVICE void next_unit() {
    columns_left_ -= kUnitColumns;
#pragma unroll
    for (int i = 0; i < kCopies; ++i) from_[i] += kUnitColumns;
  }

 private:
  uint8_t* to_;
  int columns_left_;
  const uint16_t* from_[kCopies];
};

// Walks along a tile. Each chunk is asked for while the one before it is multiplied.
template <class L>
class TileReader {
  using D = Decoder<L>;

 public:
  HEARTH_DEVICE void start(const uint8_t* tile) {
    unit_ = tile;
    next_head_ = D::load_head(unit_);
    chunks_[0] = D::load_chunk(unit_, 0);
  }

  // The last unit is followed by itself.
  HEARTH_DEVICE void turn_to(int chunk, bool last) {
    if (chunk == 0) {
      head_ = next_head_;
      prefetch_line(unit_ + (last ? 0 : kUnitBytes<L>)+lane_index() * (kUnitBytes<L> / 32));
    } else if (chunk == 3) {
      unit_ += last ? 0 : kUnitBytes<L>;
      next_head_ = D::load_head(unit_);
    }
    chunks_[(chunk + 1) % 2] = D::load_chunk(unit_, (chunk + 1) % 4);
  }

  HEARTH_DEVICE Operands take(int group, const void* grid) const {
    return D::weights(head_, chunks_[group / 2 % 2], group % 2, grid);
  }

 private:
  const uint8_t* unit_ = nullptr;
  typename D::Head head_{}, next_head_{};
  typename D::Chunk chunks_[2]{};
};

// Group `half` of a stage, for the tile that take(0) or take(1) decodes.
template <class Take>
HEARTH_DEVICE void multiply_group(Sums& sums, Take take, const uint8_t* stage, int half, [[maybe_unused]] int tokens) {
#ifdef HEARTH_WARPGROUP_MMA
  // A warp is held up until its product starts, so decoding overlaps only if it lies between products.
#pragma unroll
  for (int tile = 0; tile < 2; ++tile) {
    const Operands a = take(tile);
#pragma unroll
    for (int step = 0; step < 2; ++step) {
      warpgroup_begin();
      warpgroup_mma(sums[tile], a.step[step], stage + 64 * half + 32 * step);
      warpgroup_commit();
      warpgroup_wait<2>();
    }
  }
#else
  const Operands a[2] = {take(0), take(1)};
  const uint8_t* row = stage + lane_index() % 8 * 128 + ((4 * half + lane_index() / 8) ^ lane_index() % 8) * 16;
#pragma unroll
  for (int eight = 0; eight < kWideTokens / 8; ++eight) {
    if (eight % 4 == 0 && 8 * eight >= tokens) break;
    const Words<4> b = load_matrices(row + eight * 1024);
#pragma unroll
    for (int i = 0; i < 4; ++i) mma(sums[i % 2][eight], a[i % 2].step[i / 2], b[i / 2 * 2], b[i / 2 * 2 + 1]);
  }
#endif
}

template <class L>
HEARTH_DEVICE void multiply(Sums& sums, const MatrixArgs& matrix, Feed& feed, const ExpertBatch& batch,
                            int first_tile) {
  TileReader<L> readers[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int tile = batch.expert * matrix.tiles + lesser(first_tile + 2 * warp_index() + i, matrix.tiles - 1);
    readers[i].start(matrix.data + static_cast<int64_t>(tile) * matrix.tile_bytes);
  }
  const int units = ceil_div(matrix.columns, kUnitColumns);
#pragma unroll 1
  for (int unit = 0; unit < units; ++unit) {
#pragma unroll
    for (int group = 0; group < 8; ++group) {
      const int chunk = group / 2;
      if (group % 2 == 0) {
        wait_for_copies<1>();
#ifdef HEARTH_WARPGROUP_MMA
        hand_over_shared_memory();
#endif
        readers[0].turn_to(chunk, unit + 1 == units);
        readers[1].turn_to(chunk, unit + 1 == units);
        sync_block();
      }
      const auto take = [&](int tile) { return readers[tile].take(group, matrix.grid); };
      multiply_group(sums, take, shared_memory() + chunk * kStageBytes, group % 2, batch.count);
      // The chunk before this one may still be in use; the one before that is not.
      if (group % 2 == 0) feed.start(chunk + 2);
    }
    feed.next_unit();
  }
#ifdef HEARTH_WARPGROUP_MMA
  warpgroup_wait<0>();
  pin_sums(sums[0]);
  pin_sums(sums[1]);
#endif
}

constexpr int kTurnTokens = 32;
constexpr int kTurnStride = kWideTiles * kTileRows + 4;

// Sums cross shared memory, 32 tokens at a time, so that each thread stores four neighbouring outputs. When paired,
// the main rows take the first half of a token's line and the up rows the second.
HEARTH_DEVICE void finish(const Sums& sums, const WideArgs& args, const ProductArgs& product, const ExpertBatch& batch,
                          int first_tile) {
  auto* lines = shared_at<float>(0);
  const int per_tile = product.paired ? 8 : kTileRows;
  const int threads_per_token = kWideTiles * per_tile / 4;
  const int column = 4 * (thread_index() & (threads_per_token - 1));
  const int output = first_tile * per_tile + column;
  const int first_token = thread_index() / threads_per_token, token_step = kThreads / threads_per_token;
  Floats bias, up_bias;
#pragma unroll
  for (int e = 0; e < 4; ++e) {
    bias[e] = bias_of(product.bias, product, batch.expert, lesser(output + e, product.outputs - 1));
    up_bias[e] = bias_of(product.up_bias, product, batch.expert, lesser(output + e, product.outputs - 1));
  }
  wait_for_copies<0>();
#pragma unroll
  for (int turn = 0; turn < kWideTokens / kTurnTokens; ++turn) {
    const int tokens = lesser(kTurnTokens, batch.count - turn * kTurnTokens);
    if (tokens <= 0) break;
    sync_block();
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      const int tile = i / 16, eight = i / 4 % 4, e = i % 4;
      const int at = (2 * warp_index() + tile) * per_tile + quad_index() + e / 2 * (product.paired ? 128 : 8);
      lines[(8 * eight + 2 * index_in_quad() + e % 2) * kTurnStride + at] = sums[tile][4 * turn + eight][e];
    }
    sync_block();
    if (output >= product.outputs) continue;
#pragma unroll 2
    for (int token = first_token; token < tokens; token += token_step) {
      const int row = output_row(args, batch, turn * kTurnTokens + token);
      Floats x = *reinterpret_cast<const Floats*>(lines + token * kTurnStride + column);
      const Floats up = *reinterpret_cast<const Floats*>(lines + token * kTurnStride + (column | 128));
#pragma unroll
      for (int e = 0; e < 4; ++e) x[e] = finish_output(product, row, output + e, x[e] + bias[e], up[e] + up_bias[e]);
      store_floats(product.out, row, output, x);  // rows are padded
    }
  }
}

struct Wide {
  static HEARTH_DEVICE void run(const WideArgs& args) {
    await_inputs(args.trace);
    int which = 0;
    while (which + 1 < args.count && block_y() >= args.products[which + 1].first_block) ++which;
    const WideProduct& work = args.products[which];
    const int first_token = block_x() * kWideTokens;
    const ExpertBatch batch = args.batches != nullptr
                                  ? args.batches[block_x()]
                                  : ExpertBatch{0, first_token, lesser(kWideTokens, args.rows - first_token)};
    if (batch.count == 0) return;
    const int first_tile = (block_y() - work.first_block) * kWideTiles;

    Feed feed(args, work, batch);
    feed.start(0);
    feed.start(1);
    Sums sums = {};
    with_layout(work.product.matrix.type,
                [&](auto format) { multiply<decltype(format)>(sums, work.product.matrix, feed, batch, first_tile); });
    stamp(args.trace, &Trace::prepared);
    finish(sums, args, work.product, batch, first_tile);
  }
};

}  // namespace

void add_wide_kernels(KernelTable& table) { table[{"wide product", 0}] = kernel_of<Wide, WideArgs, kThreads>(); }

}  // namespace hearth::cuda
