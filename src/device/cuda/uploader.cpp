#include "device/cuda/uploader.h"

#include <algorithm>
#include <mutex>

#include "base/cpu_topology.h"
#include "device/cuda/kernels/tiling.h"

namespace hearth::cuda {
namespace {

constexpr int kMaxReaders = 8;
constexpr size_t kWorthThreads = size_t{512} << 10;  // bytes in a strip

int rows_per_tile(const Tensor& up) { return up ? kTileRows / 2 : kTileRows; }

struct Strip {
  const TiledMatrix* matrix;
  int64_t first_row, rows;
  int64_t first_tile;
};

std::vector<Strip> list_strips(std::span<const TiledMatrix> matrices, size_t strip_bytes) {
  std::vector<Strip> strips;
  for (const TiledMatrix& each : matrices) {
    const int64_t per_tile = rows_per_tile(each.up);
    const auto strip_rows = static_cast<int64_t>(strip_bytes / each.stored_tile_bytes()) * per_tile;
    // A strip may run on into the next expert unless each ends in a partly empty tile.
    const int64_t runs = each.main.rows % per_tile == 0 ? 1 : each.main.matrices;
    const int64_t run_rows = each.main.rows * each.main.matrices / runs;
    for (int64_t run = 0; run < runs; ++run) {
      for (int64_t row = 0; row < run_rows; row += strip_rows) {
        strips.push_back({&each, run * run_rows + row, std::min(strip_rows, run_rows - row),
                          run * each.args.tiles + row / per_tile});
      }
    }
  }
  return strips;
}

}  // namespace

TiledMatrix::TiledMatrix(Tensor main_rows, Tensor up_rows) : main(std::move(main_rows)), up(std::move(up_rows)) {
  args.type = main.type;
  args.columns = static_cast<int>(main.columns);
  args.tiles = ceil_div(static_cast<int>(main.rows), rows_per_tile(up));
  with_layout(main.type, [&](auto format) {
    using T = Tiling<decltype(format)>;
    args.unit_bytes = T::kHeadBytes + 4 * T::kChunkBytes;
    args.tile_bytes =
        ceil_div(args.columns, kUnitColumns) * T::kHeadBytes + ceil_div(args.columns, kChunkColumns) * T::kChunkBytes;
  });
}

size_t TiledMatrix::slack_bytes() const { return args.columns % kUnitColumns != 0 ? args.unit_bytes : 0; }

size_t TiledMatrix::stored_tile_bytes() const { return kTileRows * main.row_bytes(); }

Uploader::Uploader(Gpu& gpu, uint8_t* staging, size_t strip_bytes)
    : gpu_(gpu),
      staging_(staging),
      strip_bytes_(strip_bytes),
      readers_(strip_bytes < kWorthThreads ? 1 : std::min(kMaxReaders, 2 * default_thread_count())),
      pinned_(gpu.allocate_host(readers_.size() * strip_bytes)),
      in_use_(readers_.size()) {}

void Uploader::queue(std::span<const TiledMatrix> matrices) {
  const std::vector<Strip> strips = list_strips(matrices, strip_bytes_);
  std::mutex turn;
  readers_.run(static_cast<int>(strips.size()), [&](int index, int reader) {
    const Strip& strip = strips[index];
    const auto& [main, up, matrix] = *strip.matrix;
    const size_t bytes = strip.rows * main.row_bytes();
    uint8_t* buffer = pinned_.get() + reader * strip_bytes_;
    gpu_.wait(in_use_[reader]);
    main.read_rows(strip.first_row, strip.rows, buffer);
    if (up) up.read_rows(strip.first_row, strip.rows, buffer + bytes);

    const RepackArgs args{.main = staging_,
                          .up = up ? staging_ + bytes : nullptr,
                          .stored_type = main.type,
                          .rows = static_cast<int>(strip.rows),
                          .row_bytes = static_cast<int>(main.row_bytes()),
                          .matrix = matrix,
                          .out = const_cast<uint8_t*>(matrix.data) + strip.first_tile * matrix.tile_bytes};
    Launch repack = make_launch(
        "repack", 0, {ceil_div(args.rows, rows_per_tile(up)), ceil_div(matrix.columns, 4 * kUnitColumns), 1}, 0, args);
    repack.may_start_early = false;
    const std::scoped_lock lock(turn);
    gpu_.copy(staging_, buffer, up ? 2 * bytes : bytes);
    in_use_[reader] = gpu_.mark();
    gpu_.launch(repack);
  });
}

}  // namespace hearth::cuda
