#include "device/cuda/weight_store.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "base/cpu_topology.h"
#include "base/thread_pool.h"
#include "device/cuda/kernels/tiling.h"
#include "format/grids.h"

namespace hearth::cuda {
namespace {

constexpr size_t kStripBytes = size_t{8} << 20;
constexpr int kMaxReaders = 8;

int rows_per_tile(const Tensor& up) { return up ? kTileRows / 2 : kTileRows; }

size_t stored_tile_bytes(const Tensor& main) { return kTileRows * main.row_bytes(); }

}  // namespace

MatrixArgs WeightStore::matrix(const Tensor& main, const Tensor& up) {
  MatrixArgs args{};
  args.type = main.type;
  args.columns = static_cast<int>(main.columns);
  args.tiles = ceil_div(static_cast<int>(main.rows), rows_per_tile(up));
  with_layout(main.type, [&](auto format) {
    using T = Tiling<decltype(format)>;
    args.unit_bytes = T::kHeadBytes + 4 * T::kChunkBytes;
    args.tile_bytes =
        ceil_div(args.columns, kUnitColumns) * T::kHeadBytes + ceil_div(args.columns, kChunkColumns) * T::kChunkBytes;
  });
  // Kernels read a short last unit whole, and multiply what follows it by zero.
  const size_t slack = args.columns % kUnitColumns != 0 ? args.unit_bytes : 0;
  const std::string name = up ? main.name + " with " + up.name : main.name;
  if (!region_.holds(name)) matrices_.push_back({main, up});
  args.data = region_.place(name, main.matrices * args.tiles * args.tile_bytes + slack);
  const std::span<const uint8_t> grid = grid_of(main.type);
  args.grid = constant(grid.data(), grid.size());
  return args;
}

const float* WeightStore::floats(const std::vector<float>& values) {
  return reinterpret_cast<const float*>(constant(values.data(), values.size() * sizeof(float)));
}

const uint8_t* WeightStore::constant(const void* data, size_t bytes) {
  if (bytes == 0) return nullptr;
  if (!region_.holds(data)) constants_.emplace_back(static_cast<const uint8_t*>(data), bytes);
  return region_.place(data, bytes);
}

size_t WeightStore::staging_bytes() const {
  size_t bytes = 256;
  for (const Matrix& each : matrices_) {
    const size_t tile = stored_tile_bytes(each.main);
    bytes = std::max({bytes, tile, std::min(kStripBytes, 2 * each.main.bytes() + tile)});
  }
  return bytes;
}

std::vector<WeightStore::Strip> WeightStore::list_strips() {
  std::vector<Strip> strips;
  const size_t room = staging_bytes();
  for (const Matrix& each : matrices_) {
    const MatrixArgs args = matrix(each.main, each.up);
    const int64_t per_tile = rows_per_tile(each.up);
    const auto strip_rows = static_cast<int64_t>(room / stored_tile_bytes(each.main)) * per_tile;
    // A strip may run on into the next expert unless each ends in a partly empty tile.
    const int64_t runs = each.main.rows % per_tile == 0 ? 1 : each.main.matrices;
    const int64_t run_rows = each.main.rows * each.main.matrices / runs;
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t row = 0; row < run_rows; row += strip_rows) {
        strips.push_back({&each, args, run * run_rows + row, std::min(strip_rows, run_rows - row),
                          run * args.tiles + row / per_tile});
      }
    }
  }
  return strips;
}

void WeightStore::upload(Gpu& gpu) {
  region_.back_with(gpu.allocate(region_.bytes() + 256));
  for (const auto values : constants_) gpu.copy(region_.place(values.data(), 0), values.data(), values.size());

  // Each reader fills its pinned buffer while the card copies and repacks what the others have read.
  const std::vector<Strip> strips = list_strips();
  const size_t room = staging_bytes();
  const int readers = region_.bytes() < kStripBytes ? 1 : std::min(kMaxReaders, 2 * default_thread_count());
  const Memory pinned = gpu.allocate_host(readers * room);
  const Memory staging = gpu.allocate(room);
  std::vector<uint64_t> in_use(readers);
  std::mutex queue;
  ThreadPool(readers).run(static_cast<int>(strips.size()), [&](int index, int reader) {
    const Strip& strip = strips[index];
    const auto& [main, up] = *strip.matrix;
    const size_t bytes = strip.rows * main.row_bytes();
    uint8_t* buffer = pinned.get() + reader * room;
    gpu.wait(in_use[reader]);
    main.read_rows(strip.first_row, strip.rows, buffer);
    if (up) up.read_rows(strip.first_row, strip.rows, buffer + bytes);

    const RepackArgs args{.main = staging.get(),
                          .up = up ? staging.get() + bytes : nullptr,
                          .stored_type = main.type,
                          .rows = static_cast<int>(strip.rows),
                          .row_bytes = static_cast<int>(main.row_bytes()),
                          .matrix = strip.args,
                          .out = const_cast<uint8_t*>(strip.args.data) + strip.first_tile * strip.args.tile_bytes};
    const std::scoped_lock lock(queue);
    gpu.copy(staging.get(), buffer, up ? 2 * bytes : bytes);
    in_use[reader] = gpu.mark();
    gpu.launch(make_launch("repack", 0,
                           {ceil_div(args.rows, rows_per_tile(up)), ceil_div(args.matrix.columns, 4 * kUnitColumns), 1},
                           0, args));
  });
  gpu.finish();
}

}  // namespace hearth::cuda
