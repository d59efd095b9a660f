// Matrix products for 1 to 16 tokens, bound by reading the weights.
//
// A block takes whole tiles of one product and deals their units out to its warps in even runs. How sums are cut
// depends on the matrix and the card only, so a token gets the same result alone and in company.
//
// Unit i of warp w has turn 16 i + w. Where there are bulk copies, turns pass through a ring in shared memory, which
// fills while the kernel before still runs: the warp that is done with a slot starts the copy of its next turn.
#include "device/cuda/kernels/narrow_sums.cuh"
#include "device/cuda/kernels/product_parts.cuh"
#include "device/cuda/kernels/row.cuh"

namespace hearth::cuda {
namespace {

// Exact below 2^22, and a quarter of the instructions of a division of integers.
HEARTH_DEVICE int divide(int a, int b) {
  return static_cast<int>(fast_divide(static_cast<float>(a) + 0.5F, static_cast<float>(b)));
}

// With experts, each (tile, rank) counts as a tile: rank by rank when spreading, tile by tile when gathering.
struct Share {
  int ranks;
  int first_tile, tiles;
  int tile_units;
  int units;

  HEARTH_DEVICE int first_unit(int warp) const {
    return warp * (units / kNarrowWarps) + lesser(warp, units % kNarrowWarps);
  }
  HEARTH_DEVICE int warp_of(int unit) const {
    const int each = units / kNarrowWarps, longer = units % kNarrowWarps;
    return unit < longer * (each + 1) ? divide(unit, each + 1) : divide(unit - longer, each);
  }
};

HEARTH_DEVICE Share share_of(const NarrowProduct& work, int used) {
  const ProductArgs& product = work.product;
  const int ranks = product.routing == Routing::none ? 1 : used;
  const int together = product.routing == Routing::gather ? ranks : 1;
  const int block = block_x() - work.first_block;
  const int tiles = (work.pieces + (block < work.longer_blocks ? 1 : 0)) * together;
  const int tile_units = ceil_div(product.matrix.columns, kUnitColumns);
  return {ranks, (block * work.pieces + lesser(block, work.longer_blocks)) * together, tiles, tile_units,
          tiles * tile_units};
}

struct TilePlace {
  int tile, rank;
};

HEARTH_DEVICE TilePlace place_of(const ProductArgs& product, const Share& share, int index) {
  const int counted = share.first_tile + index;
  if (product.routing == Routing::none) return {counted, 0};
  const bool gather = product.routing == Routing::gather;
  const int inner = gather ? share.ranks : product.matrix.tiles;
  const int major = divide(counted, inner), minor = counted - major * inner;
  return gather ? TilePlace{major, minor} : TilePlace{minor, major};
}

HEARTH_DEVICE Choice* choices() { return shared_at<Choice>(kRouteOffset); }
HEARTH_DEVICE uint64_t* signal_of(int turn) { return shared_at<uint64_t>(kSignalsOffset) + turn; }
HEARTH_DEVICE uint32_t* address_of(int turn) { return shared_at<uint32_t>(kAddressesOffset) + turn; }
HEARTH_DEVICE int own_turn() { return kNarrowWarps * lane_index() + warp_index(); }

// Lane i of a warp describes its unit i.
struct Unit {
  int rank;
  uint32_t address;  // in the tensor, in 16 bytes
  // Its slot << 23, where it starts in that << 20, its index among the input's units << 8, and, if a partial sum ends
  // here, 1 + that sum's index.
  int place;
};

HEARTH_DEVICE Unit describe_unit(const NarrowProduct& work, const Share& share) {
  const ProductArgs& product = work.product;
  const int index = lesser(share.first_unit(warp_index()) + lane_index(), share.units - 1);
  const int tile = divide(index, share.tile_units), unit = index - tile * share.tile_units;
  const TilePlace place = place_of(product, share, tile);
  const int input_unit = product.routing == Routing::gather ? place.rank * share.tile_units + unit : unit;
  const bool ends = unit == share.tile_units - 1 || own_turn() + kNarrowWarps >= share.units;
  const int slot = has_bulk_copies() ? own_turn() - divide(own_turn(), work.slots) * work.slots : 0;
  return {
      place.rank,
      static_cast<uint32_t>(place.tile) * (product.matrix.tile_bytes / 16) + unit * (product.matrix.unit_bytes / 16),
      slot << 23 | input_unit << 8 | (ends ? 1 + tile + warp_index() : 0)};
}

// Sixteen threads for each tile add up its partial sums.
struct Output {
  int first_partial, partials;
  int rank;
  int column;  // negative: this thread stores nothing
  float bias;
};

HEARTH_DEVICE Output describe_output(const ProductArgs& product, const Share& share) {
  const int tile = thread_index() / kTileRows, index = thread_index() % kTileRows;
  if (tile >= share.tiles) return {0, 0, 0, -1, 0};
  const TilePlace place = place_of(product, share, tile);
  const int first_warp = share.warp_of(tile * share.tile_units),
            last_warp = share.warp_of((tile + 1) * share.tile_units - 1);
  const int column = product.paired ? 8 * place.tile + index % 8 : kTileRows * place.tile + index;
  return {(tile + first_warp), last_warp - first_warp + 1, place.rank, column < product.outputs ? column : -1, 0};
}

HEARTH_DEVICE const uint8_t* unit_at(const MatrixArgs& matrix, uint32_t address) {
  return matrix.data + uint64_t{address} * 16;
}

// Copies the cache lines that hold a unit.
HEARTH_DEVICE void fill_slot(const NarrowProduct& work, uint8_t* slot, uint32_t address, int turn) {
  const MatrixArgs& matrix = work.product.matrix;
  const int bytes = round_up<unsigned>(address % 8 * 16 + matrix.unit_bytes, kLineBytes);
  copy_bulk(slot, unit_at(matrix, address & ~7U), bytes, signal_of(turn));
}

// Starts this thread's unit on its way, if its turn is in [from, to).
HEARTH_DEVICE void fill_slots(const NarrowProduct& work, const Unit& unit, int from, int to) {
  if (!has_bulk_copies() || own_turn() < from || own_turn() >= to) return;
  fill_slot(work, shared_memory() + work.ring_offset + own_turn() * work.slot_bytes, unit.address, own_turn());
}

// The token's input as f16 in shared memory, each row filled up to whole units with zeros.
HEARTH_DEVICE void stage_input(const NarrowProduct& work, const Share& share) {
  const RowArgs& input = work.input;
  auto* staged = shared_at<uint16_t>(work.input_offset);
  const int padded = share.tile_units * kUnitColumns;
  if (input.first.value.storage == Storage::f32) {
    if (input.width + thread_index() < padded) staged[input.width + thread_index()] = 0;
    const bool writes = input.combined.data != nullptr && block_x() == work.first_block;
    prepare_row(input, block_y(), 0, writes, [&](int column, const Floats& x) {
      *reinterpret_cast<Words<2>*>(staged + narrow_column(column)) = {to_halves(x[0], x[1]), to_halves(x[2], x[3])};
    });
    return;
  }
  const int rows = work.product.routing == Routing::gather ? share.ranks : 1;
  const uint16_t* first = row_of<uint16_t>(input.first.value, block_y() * rows);
#pragma unroll 1
  for (int i = thread_index() * 8; i < rows * padded; i += kRowThreads * 8) {
    const int row = divide(i, padded), column = i - row * padded;
    const bool present = column < input.width;
    copy_async(staged + i, first + (present ? row * input.first.value.stride + column : 0), present);
  }
  commit_copies();
}

template <int Rows, class L>
HEARTH_DEVICE void multiply(const NarrowArgs& args, const NarrowProduct& work, int units, int own_place) {
  const MatrixArgs& matrix = work.product.matrix;
  auto sums = narrow_sums<L, Rows>();
#pragma unroll 1
  for (int turn = same_in_warp(warp_index()); turn < units; turn += kNarrowWarps) {
    const int place = shuffle(own_place, turn / kNarrowWarps);
    uint8_t* slot = shared_memory() + work.ring_offset + (place >> 23) * work.slot_bytes;
    if (units - turn <= work.release_units) let_next_kernel_start();
    if (has_bulk_copies()) wait_for_signal(signal_of(turn));
    // Past its last column a row of several meets weights that are not its own, and has zeros for them.
    const auto input = [&](int eight, int group) -> const uint16_t* {
      const int column = (place & 0xFFF00) + 32 * group;
      if constexpr (Rows == 1) return shared_at<uint16_t>(work.input_offset) + column;
      const uint16_t* row = row_of<uint16_t>(work.input.first.value, lesser(8 * eight + quad_index(), args.rows - 1));
      return column < matrix.columns ? row + column : args.zeros;
    };
    sums.add(has_bulk_copies() ? slot + (place >> 16 & 0x70) : unit_at(matrix, *address_of(turn)),
             stages_grid(Rows, has_bulk_copies()) ? shared_memory() + partials_end(Rows) : matrix.grid, input);
    if (const int next = turn + work.slots; has_bulk_copies() && next < units) {
      sync_warp();
      if (is_elected()) fill_slot(work, slot, *address_of(next), next);
    }
    if ((place & 255) != 0) sums.take(shared_at<float>(kPartialsOffset) + ((place & 255) - 1) * Rows * kTileRows);
  }
}

template <int Rows>
HEARTH_DEVICE void finish(const NarrowArgs& args, const ProductArgs& product, const Output& output, bool busy) {
  auto* partials = shared_at<float>(kPartialsOffset);
  const int index = thread_index() % kTileRows;
  const auto sum_of = [&](int token) {
    float sum = 0;
#pragma unroll 4
    for (int i = 0; i < output.partials; ++i)
      sum += partials[((output.first_partial + i) * Rows + token) * kTileRows + index];
    return sum + output.bias;
  };
  sync_block();
  if (Rows == 1 && product.routing == Routing::gather) {
    auto* by_rank = shared_at<float>(kAddressesOffset);
    by_rank[thread_index()] = sum_of(0);
    sync_block();
    if (output.column < 0 || output.rank != 0) return;
    float total = 0;
#pragma unroll 4
    for (int rank = 0; rank < args.route.used; ++rank)
      total = fmaf(by_rank[thread_index() + rank * kTileRows], choices()[rank].weight, total);
    store(product.out, block_y(), output.column, total);
    return;
  }
  for (int token = 0; busy && token < (Rows == 1 ? 1 : args.rows); ++token) {
    const float sum = sum_of(token), up = shuffle_xor(sum, 8);
    const int row = product.routing == Routing::none ? block_y() + token : block_y() * args.route.used + output.rank;
    if (output.column < 0 || (product.paired && index >= 8)) continue;
    store(product.out, row, output.column, finish_output(product, row, output.column, sum, up));
  }
}

// For one row, grid.y counts tokens and each block prepares its own input. For more, the input is f16 already.
template <int Rows>
struct Narrow {
  static HEARTH_DEVICE void run(const NarrowArgs& args) {
    int which = 0;
#pragma unroll
    for (int i = 0; i < kMaxProducts - 1; ++i) which += block_x() >= args.ends[i] ? 1 : 0;
    const NarrowProduct& work = args.products[which];
    const ProductArgs& product = work.product;
    const Share share = share_of(work, args.route.used);
    Unit unit = describe_unit(work, share);
    if (has_bulk_copies() && own_turn() < share.units) {
      prepare_signal(signal_of(own_turn()));
      hand_over_shared_memory();
    }
    sync_warp();
    for (int i = 16 * thread_index(); i < work.grid_bytes; i += 16 * kRowThreads) {
      copy_async(shared_memory() + partials_end(Rows) + i, static_cast<const uint8_t*>(product.matrix.grid) + i);
    }
    commit_copies();
    if constexpr (Rows == 1) stash_row_constants(work.input, block_y());

    if (Rows == 1 && product.routing != Routing::none) {
      // A gathering product follows the spreading one, so its experts are known before it may start.
      if (product.routing == Routing::spread) await_inputs(args.trace);
      if (warp_index() == 0) {
        const int expert = choose_expert(args.route, block_y());
        choices()[lane_index()] = {
            expert, product.routing == Routing::gather ? weigh_expert(args.route, block_y(), expert) : 1};
      }
      sync_block();
      unit.address +=
          static_cast<uint32_t>(choices()[unit.rank].expert * product.matrix.tiles) * (product.matrix.tile_bytes / 16);
    }
    const int early = lesser(work.early_slots, share.units);
    fill_slots(work, unit, 0, work.paced ? lesser(kNarrowWarps, early) : early);
    for (int turn = kNarrowWarps + warp_index(); has_bulk_copies() && work.paced && turn < early;
         turn += kNarrowWarps) {
      sync_warp();
      wait_for_signal(signal_of(turn - kNarrowWarps));
      fill_slots(work, unit, turn, turn + 1);
    }
    if (own_turn() >= early && own_turn() < lesser(early + work.prefetch_units, share.units)) {
      prefetch(unit_at(product.matrix, unit.address), product.matrix.unit_bytes);
    }
    *address_of(own_turn()) = unit.address;
    unit.place |= static_cast<int>(unit.address % 8) << 20;
    Output output = describe_output(product, share);
    const int expert = product.routing != Routing::none ? choices()[output.rank].expert : 0;
    const bool is_up = product.paired && thread_index() % kTileRows >= 8;
    if (output.column >= 0)
      output.bias = bias_of(is_up ? product.up_bias : product.bias, product, expert, output.column);
    for (int* value : {&unit.place, &output.first_partial, &output.partials, &output.column}) compute_now(*value);

    if (product.routing != Routing::spread) await_inputs(args.trace);
    if (share.units <= work.release_units) let_next_kernel_start();
    if constexpr (Rows == 1) stage_input(work, share);
    wait_for_copies<0>();
    sync_block();
    if (work.early_slots < lesser(work.slots, share.units)) {
      hand_over_shared_memory();
      fill_slots(work, unit, early, lesser(work.slots, share.units));
    }
    stamp(args.trace, &Trace::prepared);

    with_layout(product.matrix.type,
                [&](auto format) { multiply<Rows, decltype(format)>(args, work, share.units, unit.place); });
    stamp(args.trace, &Trace::multiplied);
    finish<Rows>(args, product, output, 2 * warp_index() < share.tiles);
  }
};

}  // namespace

void add_narrow_kernels(KernelTable& table) {
  table[{"narrow product", 1}] = kernel_of<Narrow<1>, NarrowArgs, kRowThreads, kBesideAnother>();
  table[{"narrow product", 8}] = kernel_of<Narrow<8>, NarrowArgs, kRowThreads>();
  table[{"narrow product", kNarrowRows}] = kernel_of<Narrow<kNarrowRows>, NarrowArgs, kRowThreads>();
}

}  // namespace hearth::cuda
