#include "device/cuda/product_planner.h"

#include <limits>
#include <numeric>
#include <utility>

#include "device/cuda/kernels/tiling.h"
#include "format/grids.h"

namespace hearth::cuda {
namespace {

const Norm kNoNorm;
// Shared memory of a narrow product. What it leaves is the L1 cache, through which the inputs of several tokens come.
constexpr int kLeastRingBytes = 32 * 1024;
constexpr int kPairedBytes = 80 * 1024;
constexpr int kSeveralBytes = 120 * 1024;

bool has_ring(const GpuInfo& gpu) { return gpu.compute_capability >= 90; }

int norm_width(const Combine& op) {
  const int width = std::max({op.first.norm.width, op.second.norm.width, op.norm.width});
  return width != 0 ? width : op.out.width;
}

void check_row_width(int width) {
  if (width > kMaxRowWidth || width % 4 != 0) {
    fail("the CUDA kernels take hidden states of up to {} values, in multiples of 4; this model has {}", kMaxRowWidth,
         width);
  }
}

// What a block of the narrow product takes whole: a tile, or when gathering that tile of every chosen expert.
int pieces_of(const ProductArgs& product, int used) {
  return product.matrix.tiles * (product.routing == Routing::spread ? used : 1);
}

// Blocks for each product, so that the busiest block has as little to read as may be.
std::vector<int> share_blocks(const std::vector<ProductArgs>& products, int used, int wave) {
  struct Load {
    int pieces;
    size_t piece_bytes;
  };
  std::vector<Load> loads;
  std::vector<int> blocks;
  for (const ProductArgs& product : products) {
    const int tiles = product.routing == Routing::gather ? used : 1;
    const int units = tiles * ceil_div(product.matrix.columns, kUnitColumns);
    const int most = std::min(kBlockTiles / tiles, kBlockUnits / units);
    if (most == 0) fail("a row of {} weights is too long for the CUDA kernels", tiles * product.matrix.columns);
    loads.push_back({pieces_of(product, used), static_cast<size_t>(tiles) * product.matrix.tile_bytes});
    blocks.push_back(ceil_div(loads.back().pieces, most));
  }
  const auto burden = [&](size_t i) {
    return blocks[i] < loads[i].pieces ? ceil_div(loads[i].pieces, blocks[i]) * loads[i].piece_bytes : 0;
  };
  for (int total = std::reduce(blocks.begin(), blocks.end()); total % wave != 0; ++total) {
    size_t busiest = 0;
    for (size_t i = 1; i < blocks.size(); ++i) busiest = burden(i) > burden(busiest) ? i : busiest;
    if (burden(busiest) == 0) break;
    ++blocks[busiest];
  }
  return blocks;
}

size_t bytes_read(const ProductArgs& product, int used) {
  return static_cast<size_t>(product.matrix.tiles) * product.matrix.tile_bytes *
         (product.routing == Routing::none ? 1 : used);
}

}  // namespace

void ProductPlanner::add(const Combine& op) {
  flush();
  check_row_width(norm_width(op));
  if (op.base) {
    combine_ = &op;
    return;
  }
  const RowArgs row{.first = {builder_.view(op.first.value)}, .norm = builder_.norm(op.norm), .width = norm_width(op)};
  builder_.emit("prepare", 0, {op.out.width / row.width, builder_.pass.rows, 1}, kRowScratchBytes,
                PrepareArgs{nullptr, row, builder_.view(op.out)});
  builder_.end_moment({op.out});
}

void ProductPlanner::add(const Linear& op) {
  for (const Product& each : op.products) {
    add_gated({op.in, &op.norm}, each.main, each.up, each.activation, each.partner, each.out, Routing::none);
  }
}

void ProductPlanner::add(const Experts& op) {
  if (op.router_logits.width > kMaxExperts || op.used > kBlockTiles) {
    fail("the CUDA kernels take up to {} experts and {} for a token; this model has {} and {}", kMaxExperts,
         kBlockTiles, op.router_logits.width, op.used);
  }
  if (combine_ != nullptr || builder_.wide() || in_group(op.router_logits)) flush();
  experts_ = &op;
  const Value hidden = builder_.temporary(static_cast<int>(op.gate.weight.rows), true, op.used);
  if (builder_.wide()) group_by_expert();
  add_gated({op.in, &op.norm}, op.gate, op.up, op.activation, {}, hidden, Routing::spread);
  const Value out = builder_.wide() ? builder_.temporary(op.out.width, false, op.used) : op.out;
  add_product({hidden, &kNoNorm}, op.down, nullptr, Activation::none, {}, out, Routing::gather);
  launch_group();
  if (builder_.wide()) {
    const MixArgs mix{nullptr, group_args().choices, op.used, op.out.width, builder_.view(out), builder_.view(op.out)};
    builder_.emit("mix experts", 0, {ceil_div(op.out.width, 1024), builder_.pass.rows, 1}, 0, mix);
    builder_.end_moment({op.out});
  }
  experts_ = nullptr;
}

RouteArgs ProductPlanner::route_args() {
  if (experts_ == nullptr) return {};
  return {builder_.view(experts_->router_logits), builder_.workspace.weights.floats(experts_->scale),
          experts_->router_logits.width, experts_->used};
}

GroupArgs ProductPlanner::group_args() {
  const int pairs = builder_.pass.rows * experts_->used;
  return {.route = route_args(),
          .rows = builder_.pass.rows,
          .max_batches = std::min(pairs, experts_->router_logits.width + pairs / kWideTokens),
          .choices = builder_.memory<Choice>(choices_),
          .pairs = builder_.memory<int>(pairs_),
          .batches = builder_.memory<ExpertBatch>(batches_)};
}

void ProductPlanner::group_by_expert() {
  const size_t pairs = static_cast<size_t>(builder_.most_rows) * experts_->used;
  choices_ = builder_.reserve(pairs * sizeof(Choice));
  pairs_ = builder_.reserve(pairs * sizeof(int));
  batches_ = builder_.reserve((kMaxExperts + pairs / kWideTokens) * sizeof(ExpertBatch));
  builder_.emit("route", 0, {ceil_div(builder_.pass.rows, 4), 1, 1}, 0, group_args());
  builder_.emit("group by expert", 0, {1, 1, 1}, 2 * kMaxExperts * sizeof(int), group_args());
}

void ProductPlanner::add_gated(Input input, const Affine& main, const Affine& up, Activation activation, Value partner,
                               Value out, Routing routing) {
  if (!up.weight || up.weight.type == main.weight.type) {
    add_product(input, main, up.weight ? &up : nullptr, activation, partner, out, routing);
    return;
  }
  partner = builder_.temporary(out.width, false, routing == Routing::none ? 1 : experts_->used);
  add_product(input, up, nullptr, Activation::none, {}, partner, routing);
  add_product(input, main, nullptr, activation, partner, out, routing);
}

bool ProductPlanner::in_group(Value value) const {
  return value && std::ranges::count(written_, builder_.resolve(value).id, &Value::id) > 0;
}

bool ProductPlanner::can_fuse(Value value) const {
  return combine_ != nullptr && builder_.resolve(value).id == combine_->out.id && value.width == combine_->out.width &&
         norm_width(*combine_) == value.width;
}

void ProductPlanner::add_product(Input input, const Affine& main, const Affine* up, Activation activation,
                                 Value partner, Value out, Routing routing) {
  if (builder_.stream_bytes() != 0 && !slicing_) return add_slices(input, main, up, activation, partner, out, routing);
  const bool needs_combine = combine_ != nullptr && partner && builder_.resolve(partner).id == combine_->out.id;
  if (combine_ != nullptr && !combine_claimed_ && (needs_combine || !can_fuse(input.value))) flush();
  if (group_.size() == kMaxProducts || in_group(partner) || (in_group(input.value) && !can_fuse(input.value))) flush();

  WeightStore& weights = builder_.workspace.weights;
  const ProductArgs product{.matrix = builder_.matrix(main.weight, up != nullptr ? up->weight : Tensor{}),
                            .bias = weights.floats(main.bias),
                            .up_bias = up != nullptr ? weights.floats(up->bias) : nullptr,
                            .outputs = out.width,
                            .paired = up != nullptr,
                            .activation = activation,
                            .routing = routing,
                            .partner = builder_.view(partner),
                            .out = builder_.view(out)};
  const RowArgs row = input_args(input, routing);
  group_.push_back({input, row, product});
  written_.push_back(out);
}

RowArgs ProductPlanner::combine_args() {
  const auto term = [&](const Term& each) {
    return TermArgs{builder_.view(each.value), builder_.view(each.gate), builder_.norm(each.norm)};
  };
  RowArgs row{.first = term(combine_->first),
              .second = term(combine_->second),
              .base = builder_.view(combine_->base),
              .branch_norm = builder_.norm(combine_->norm),
              .branch_scale = combine_->branch_scale,
              .out_scale = combine_->out_scale,
              .width = norm_width(*combine_)};
  if (!combine_claimed_) {
    row.combined = builder_.view(combine_->out);
    written_.push_back(combine_->out);
    combine_claimed_ = true;
  }
  return row;
}

// The blocks of a single token's product prepare its input themselves. Otherwise a kernel does it beforehand.
RowArgs ProductPlanner::input_args(Input input, Routing routing) {
  const bool by_blocks = !builder_.wide() && (builder_.pass.rows == 1 || routing != Routing::none);
  if (!by_blocks) {
    const auto same = std::ranges::find(group_, input, &Entry::input);
    if (same != group_.end()) return same->row;
  }
  RowArgs row{};
  if (can_fuse(input.value) && (by_blocks || !combine_claimed_)) {
    row = combine_args();
  } else {
    row.first.value = builder_.view(input.value);
  }
  row.norm = builder_.norm(*input.norm);
  row.width = input.value.width;
  if (row.first.value.storage != Storage::f32) return row;
  check_row_width(row.width);
  if (by_blocks) return row;
  const View halves = builder_.view(builder_.temporary(row.width, true));
  builder_.emit("prepare", 0, {1, builder_.pass.rows, 1}, kRowScratchBytes, PrepareArgs{nullptr, row, halves});
  return {.first = {.value = halves}, .width = row.width};
}

void ProductPlanner::flush() {
  if (combine_ != nullptr && !combine_claimed_) {
    const PrepareArgs args{.row = combine_args()};
    builder_.emit("prepare", 0, {combine_->out.width / args.row.width, builder_.pass.rows, 1}, kRowScratchBytes, args);
  }
  launch_group();
}

void ProductPlanner::launch_group() {
  if (!group_.empty()) builder_.wide() ? launch_wide() : launch_narrow();
  if (!written_.empty()) builder_.end_moment(written_);
  group_.clear();
  written_.clear();
  combine_ = nullptr;
  combine_claimed_ = false;
}

void ProductPlanner::launch_wide() {
  WideArgs args{.rows = builder_.pass.rows};
  int batches = ceil_div(args.rows, kWideTokens);
  if (experts_ != nullptr) {
    const GroupArgs grouped = group_args();
    args.used = experts_->used;
    args.pairs = grouped.pairs;
    args.batches = grouped.batches;
    batches = grouped.max_batches;
  }
  int blocks = 0;
  size_t bytes = 0;
  for (const Entry& entry : group_) {
    args.products[args.count++] = {entry.product, entry.row.first.value, blocks};
    blocks += ceil_div(entry.product.matrix.tiles, kWideTiles);
    bytes += bytes_read(entry.product, args.used);
  }
  builder_.emit("wide product", 0, {batches, blocks, 1}, kWideSharedBytes, args).weight_bytes = bytes;
}

// Shared memory holds a single token's input, then the ring, whose end holds the constants of the input's row at first.
int ProductPlanner::lay_out_shared(NarrowProduct& work, int variant, int used, int budget) const {
  const Tuning& tuning = builder_.workspace.tuning;
  const GpuInfo& gpu = builder_.workspace.gpu;
  const MatrixArgs& matrix = work.product.matrix;
  const int ranks = work.product.routing == Routing::gather ? used : 1;
  RowArgs& row = work.input;
  work.grid_bytes = stages_grid(variant, has_ring(gpu)) ? static_cast<int>(grid_of(matrix.type).size()) : 0;
  work.input_offset = partials_end(variant) + work.grid_bytes;
  work.ring_offset = work.input_offset + (variant == 1 ? ranks * round_up(row.width, kUnitColumns) * 2 : 0);
  work.release_units = std::max(1, tuning.release_kib * 1024 / matrix.unit_bytes);
  if (!has_ring(gpu)) return work.ring_offset;

  const bool on_lines = matrix.unit_bytes % kLineBytes == 0 && matrix.tile_bytes % kLineBytes == 0;
  work.slot_bytes = round_up(matrix.unit_bytes + (on_lines ? 0 : kLineBytes - 32), kLineBytes);
  const int units = (work.pieces + (work.longer_blocks > 0 ? 1 : 0)) * ranks * ceil_div(row.width, kUnitColumns);
  const int room = std::min(std::max(budget - work.ring_offset, kLeastRingBytes),
                            static_cast<int>(gpu.shared_memory) - work.ring_offset);
  work.slots = std::clamp(room / work.slot_bytes, 1, units);

  std::vector<int*> stashes;
  for (NormArgs* norm : {&row.norm, &row.branch_norm, &row.first.norm, &row.second.norm}) {
    if (norm->weight != nullptr) stashes.push_back(&norm->stash);
  }
  if (row.base.data != nullptr && !builder_.just_written(combine_->base)) stashes.push_back(&row.base_stash);
  stashes.resize(std::min<size_t>(stashes.size(), room / (4 * row.width)));
  work.early_slots = std::min(work.slots, (room - static_cast<int>(stashes.size()) * 4 * row.width) / work.slot_bytes);
  work.paced = builder_.follows_mixer();
  if (!work.paced) {
    work.early_slots = std::min(work.early_slots, tuning.early_kib * 1024 / work.slot_bytes);
    work.prefetch_units = std::max(0, tuning.ahead_kib * 1024 / work.slot_bytes - work.early_slots);
  }
  int end = work.ring_offset + work.early_slots * work.slot_bytes;
  for (int* stash : stashes) *stash = std::exchange(end, end + 4 * row.width);
  return std::max(end, work.ring_offset + work.slots * work.slot_bytes);
}

// Several tokens share the dense products' weights, but each has experts of its own. Either way a product is cut
// into the same blocks as for a single token.
void ProductPlanner::launch_narrow() {
  const int rows = builder_.pass.rows;
  const RouteArgs route = route_args();
  std::vector<ProductArgs> products;
  for (const Entry& entry : group_) products.push_back(entry.product);
  const GpuInfo& gpu = builder_.workspace.gpu;
  const std::vector<int> blocks = share_blocks(products, route.used, gpu.multiprocessors);
  // A card hands out the blocks of an early launch unevenly, which cost an H100 a seventh of its speed. So a single
  // wave asks for more than half of a multiprocessor's shared memory. Of several waves, two blocks hide each other's
  // start.
  const bool one_wave = std::reduce(blocks.begin(), blocks.end()) <= gpu.multiprocessors;
  const int over_half = static_cast<int>(gpu.shared_memory / 2) + 1024;
  const int budget = std::min(builder_.workspace.tuning.shared_kib * 1024, static_cast<int>(gpu.shared_memory) * 3 / 4);

  for (const int variant : {round_up(rows, 8), 1}) {
    const bool alone = has_ring(gpu) && (variant > 1 || (one_wave && rows == 1));
    NarrowArgs args{nullptr, 0, rows, route, builder_.workspace.scratch.place<uint16_t>("zeros", 32)};
    std::ranges::fill(args.ends, std::numeric_limits<int>::max());
    int total = 0, shared_bytes = alone ? over_half : 0;
    size_t bytes = 0;
    for (size_t i = 0; i < group_.size(); ++i) {
      if ((variant == 1) != (rows == 1 || products[i].routing != Routing::none)) continue;
      const int pieces = pieces_of(products[i], route.used);
      NarrowProduct& work =
          args.products[args.count] = {products[i], group_[i].row, total, pieces / blocks[i], pieces % blocks[i]};
      shared_bytes = std::max(shared_bytes, lay_out_shared(work, variant, route.used,
                                                           std::min(budget, !alone        ? kPairedBytes
                                                                            : variant > 1 ? kSeveralBytes
                                                                                          : budget)));
      args.ends[args.count++] = total += blocks[i];
      bytes += bytes_read(products[i], route.used);
    }
    if (total == 0) continue;
    builder_.emit("narrow product", variant, {total, variant == 1 ? rows : 1, 1}, shared_bytes, args).weight_bytes =
        bytes;
  }
}

}  // namespace hearth::cuda
