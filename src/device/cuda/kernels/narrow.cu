// Matrix products for 1 to 16 tokens, bound by reading the weights.
//
// A block takes whole tiles of one product and deals their units out to its warps in equal runs. How sums are cut
// depends on the matrix and the card only, so a token gets the same result alone and in company.
#include "device/cuda/kernels/decode.cuh"
#include "device/cuda/kernels/product_parts.cuh"
#include "device/cuda/kernels/row.cuh"

namespace hearth::cuda {
namespace {

// With experts, each (tile, rank) counts as a tile: rank by rank when spreading, tile by tile when gathering.
struct Share {
  int ranks;
  int first_tile, tiles;
  int tile_units;
  int warp_units;
};

HEARTH_DEVICE Share share_of(const NarrowProduct& work, int used) {
  const ProductArgs& product = work.product;
  const int ranks = product.routing == Routing::none ? 1 : used;
  const int together = product.routing == Routing::gather ? ranks : 1;
  const int pieces = product.routing == Routing::spread ? product.matrix.tiles * ranks : product.matrix.tiles;
  const unsigned block = block_x() - work.first_block;
  const int first = static_cast<int>(block * pieces / work.blocks) * together;
  const int tiles = static_cast<int>((block + 1) * pieces / work.blocks) * together - first;
  const int tile_units = ceil_div(product.matrix.columns, kUnitColumns);
  return {ranks, first, tiles, tile_units, ceil_div(tiles * tile_units, kNarrowWarps)};
}

struct TilePlace {
  int tile, rank;
};

HEARTH_DEVICE TilePlace place_of(const ProductArgs& product, const Share& share, int index) {
  const unsigned counted = share.first_tile + index;
  if (product.routing == Routing::none) return {static_cast<int>(counted), 0};
  const bool gather = product.routing == Routing::gather;
  const unsigned inner = gather ? share.ranks : product.matrix.tiles;
  const int major = static_cast<int>(counted / inner), minor = static_cast<int>(counted % inner);
  return gather ? TilePlace{major, minor} : TilePlace{minor, major};
}

HEARTH_DEVICE Choice* choices() { return shared_at<Choice>(kRouteOffset); }

// Lane i describes the warp's unit i.
struct Walk {
  int count;
  int rank;
  uint32_t offset;  // of the weights, in 16 bytes
  uint32_t place;   // 256 * its index among the input's units, plus, if a partial sum ends here, 1 + that sum's slot
};

HEARTH_DEVICE Walk plan_walk(const ProductArgs& product, const Share& share) {
  const int first = warp_index() * share.warp_units;
  const int count = greater(0, lesser(share.warp_units, share.tiles * share.tile_units - first));
  const unsigned index = lane_index() < count ? first + lane_index() : 0;
  const int tile = static_cast<int>(index / share.tile_units), unit = static_cast<int>(index % share.tile_units);
  const TilePlace place = place_of(product, share, tile);
  const int input_unit = product.routing == Routing::gather ? place.rank * share.tile_units + unit : unit;
  const bool ends = unit == share.tile_units - 1 || lane_index() == count - 1;
  return {
      count, place.rank,
      static_cast<uint32_t>(place.tile) * (product.matrix.tile_bytes / 16) + unit * (product.matrix.unit_bytes / 16),
      static_cast<uint32_t>(input_unit << 8 | (ends ? 1 + tile + warp_index() : 0))};
}

HEARTH_DEVICE void route(const NarrowArgs& args, const ProductArgs& product, Walk& walk) {
  if (warp_index() == 0) {
    const int expert = choose_expert(args.route, block_y());
    choices()[lane_index()] = {expert,
                               product.routing == Routing::gather ? weigh_expert(args.route, block_y(), expert) : 1};
  }
  sync_block();
  walk.offset +=
      static_cast<uint32_t>(choices()[walk.rank].expert * product.matrix.tiles) * (product.matrix.tile_bytes / 16);
}

HEARTH_DEVICE const uint8_t* unit_at(const MatrixArgs& matrix, uint32_t offset) {
  return matrix.data + uint64_t{offset} * 16;
}

// The token's input as f16 in shared memory, each row filled up to whole units with zeros.
HEARTH_DEVICE void stage_input(const NarrowProduct& work, const Share& share) {
  const RowArgs& input = work.input;
  auto* staged = shared_at<uint16_t>(work.input_offset);
  const int padded = share.tile_units * kUnitColumns;
  if (input.first.value.storage == Storage::f32) {
    const bool writes = input.combined.data != nullptr && block_x() == work.first_block;
    prepare_row(input, block_y(), 0, writes, [&](int column, const Floats& x) {
      *reinterpret_cast<Words<2>*>(staged + column) = {to_halves(x[0], x[1]), to_halves(x[2], x[3])};
    });
    if (input.width + thread_index() < padded) staged[input.width + thread_index()] = 0;
    return;
  }
  const int rows = work.product.routing == Routing::gather ? share.ranks : 1;
#pragma unroll 1
  for (int i = thread_index() * 8; i < rows * padded; i += kRowThreads * 8) {
    const int row = rows == 1 ? 0 : i / padded, column = i - row * padded;
    const bool present = column < input.width;
    copy_async(staged + i, row_of<uint16_t>(input.first.value, block_y() * rows + row) + (present ? column : 0),
               present);
  }
  commit_copies();
  wait_for_copies<0>();
}

// Partial sums: [slot][token][row of the tile].
template <int Rows, class L>
HEARTH_DEVICE void multiply(const NarrowArgs& args, const NarrowProduct& work, const Walk& walk, int ahead) {
  using D = Decoder<L, true>;
  constexpr int kTogether = Tiling<L>::kChunkBytes <= 1024 ? 4 : 2;  // chunks in registers
  const MatrixArgs& matrix = work.product.matrix;
  const int count = same_in_warp(walk.count);
  const int release_at = greater(0, count - 1 - args.release_bytes / kUnitBytes<L>);
  Floats sums[2][2] = {};  // [eight tokens][step]: two chains hide the latency of mma
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    const uint8_t* unit = unit_at(matrix, shuffle(walk.offset, i));
    const uint32_t place = shuffle(walk.place, i);
    const auto head = D::load_head(unit);
    typename D::Chunk chunks[kTogether];
#pragma unroll
    for (int chunk = 0; chunk < kTogether; ++chunk) chunks[chunk] = D::load_chunk(unit, chunk);
    if (lane_index() == i + ahead && lane_index() < count) prefetch(unit_at(matrix, walk.offset), kUnitBytes<L>);
    if (i == release_at) let_next_kernel_start();
    const int first = static_cast<int>(place & ~255U) + 8 * index_in_quad();
#pragma unroll
    for (int group = 0; group < 8; ++group) {
      auto& chunk = chunks[group / 2 % kTogether];
      const Operands a = D::decode(head, chunk, group, matrix.grid);
      if (group % 2 == 1 && group / 2 + kTogether < 4) chunk = D::load_chunk(unit, group / 2 + kTogether);
      const int column = first + 32 * group;
#pragma unroll
      for (int eight = 0; eight < ceil_div(Rows, 8); ++eight) {
        Words<4> b{};
        if constexpr (Rows == 1) {
          b = *shared_at<Words<4>>(work.input_offset + 2 * column);
        } else if (const int row = 8 * eight + quad_index(); row < args.rows && column < matrix.columns) {
          b = *reinterpret_cast<const Words<4>*>(row_of<uint16_t>(work.input.first.value, row) + column);
        }
        mma(sums[eight][0], a.step[0], b[0], b[1]);
        mma(sums[eight][1], a.step[1], b[2], b[3]);
      }
    }
    if ((place & 255) == 0) continue;
    float* partial = shared_at<float>(kPartialsOffset) + ((place & 255) - 1) * Rows * kTileRows + quad_index();
#pragma unroll
    for (int e = 0; e < 4 * ceil_div(Rows, 8); ++e) {
      const int token = e / 4 * 8 + 2 * index_in_quad() + e % 2;
      if (token < Rows) partial[token * kTileRows + e % 4 / 2 * 8] = sums[e / 4][0][e % 4] + sums[e / 4][1][e % 4];
      sums[e / 4][0][e % 4] = sums[e / 4][1][e % 4] = 0;
    }
  }
}

// Sixteen threads for each tile add up its partial sums and store the result.
template <int Rows>
HEARTH_DEVICE void finish(const NarrowArgs& args, const ProductArgs& product, const Share& share) {
  const int tile = lesser(thread_index() / kTileRows, share.tiles - 1), index = thread_index() % kTileRows;
  const TilePlace place = place_of(product, share, tile);
  const Choice choice = product.routing == Routing::none ? Choice{0, 1} : choices()[place.rank];
  const int output = product.paired ? 8 * place.tile + index % 8 : kTileRows * place.tile + index;
  const bool is_up = product.paired && index >= 8;
  const bool stores = thread_index() / kTileRows < share.tiles && output < product.outputs && !is_up;
  const float bias =
      bias_of(is_up ? product.up_bias : product.bias, product, choice.expert, lesser(output, product.outputs - 1));
  const int first_warp = static_cast<unsigned>(tile * share.tile_units) / share.warp_units;
  const int last_warp = static_cast<unsigned>((tile + 1) * share.tile_units - 1) / share.warp_units;
  auto* partials = shared_at<float>(kPartialsOffset);
  sync_block();

  for (int token = 0; token < (Rows == 1 ? 1 : args.rows); ++token) {
    float sum = 0;
#pragma unroll 4
    for (int warp = first_warp; warp <= last_warp; ++warp)
      sum += partials[((tile + warp) * Rows + token) * kTileRows + index];
    sum += bias;
    const int row = block_y() + token;
    if (product.routing != Routing::gather) {
      const float up = shuffle_xor(sum, 8);
      const int out_row = row * share.ranks + place.rank;
      if (stores) store(product.out, out_row, output, finish_output(product, out_row, output, sum, up));
      continue;
    }
    sync_block();
    partials[thread_index()] = sum;
    sync_block();
    if (!stores || place.rank != 0) continue;
    float total = 0;
    for (int rank = 0; rank < share.ranks; ++rank) {
      total = fmaf(partials[thread_index() + rank * kTileRows], choices()[rank].weight, total);
    }
    store(product.out, row, output, total);
  }
}

// For one row, grid.y counts tokens and each block prepares its own input. For more, the input is f16 already.
template <int Rows>
struct Narrow {
  static HEARTH_DEVICE void run(const NarrowArgs& args) {
    int which = 0;
    while (which + 1 < args.count && block_x() >= args.products[which + 1].first_block) ++which;
    const NarrowProduct& work = args.products[which];
    const ProductArgs& product = work.product;
    const Share share = share_of(work, args.route.used);
    Walk walk = plan_walk(product, share);
    const int ahead = args.prefetch_bytes / product.matrix.unit_bytes;

    if constexpr (Rows == 1) stash_row_constants(work.input, block_y());
    // A gathering product follows the spreading one, so its experts are known before it may start.
    if (product.routing == Routing::spread) await_inputs(args.trace);
    if (Rows == 1 && product.routing != Routing::none) route(args, product, walk);
    if (lane_index() < lesser(ahead, walk.count))
      prefetch(unit_at(product.matrix, walk.offset), product.matrix.unit_bytes);
    if (product.routing != Routing::spread) await_inputs(args.trace);
    if (share.warp_units * product.matrix.unit_bytes <= args.release_bytes) let_next_kernel_start();
    if constexpr (Rows == 1) {
      stage_input(work, share);
      sync_block();
    }
    stamp(args.trace, &Trace::prepared);

    with_layout(product.matrix.type, [&](auto format) { multiply<Rows, decltype(format)>(args, work, walk, ahead); });
    finish<Rows>(args, product, share_of(work, args.route.used));
  }
};

}  // namespace

void add_narrow_kernels(KernelTable& table) {
  table[{"narrow product", 1}] = kernel_of<Narrow<1>, NarrowArgs, kRowThreads, 2>();
  table[{"narrow product", kNarrowRows}] = kernel_of<Narrow<kNarrowRows>, NarrowArgs, kRowThreads>();
}

}  // namespace hearth::cuda
