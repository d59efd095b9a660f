#include "device/cuda/weight_store.h"

#include <algorithm>

#include "format/grids.h"

namespace hearth::cuda {
namespace {

constexpr size_t kStripBytes = size_t{8} << 20;

}  // namespace

MatrixArgs WeightStore::matrix(const Tensor& main, const Tensor& up) {
  TiledMatrix tiled(main, up);
  const std::string name = up ? main.name + " with " + up.name : main.name;
  if (!region_.holds(name)) matrices_.push_back(tiled);
  tiled.args.data = region_.place(name, tiled.bytes() + tiled.slack_bytes());
  tiled.args.grid = grid(main.type);
  return tiled.args;
}

const uint8_t* WeightStore::grid(WeightType type) { return constant(grid_of(type).data(), grid_of(type).size()); }

const float* WeightStore::floats(const std::vector<float>& values) {
  return reinterpret_cast<const float*>(constant(values.data(), values.size() * sizeof(float)));
}

const int32_t* WeightStore::integers(const std::vector<int32_t>& values) {
  return reinterpret_cast<const int32_t*>(constant(values.data(), values.size() * sizeof(int32_t)));
}

const uint8_t* WeightStore::constant(const void* data, size_t bytes) {
  if (bytes == 0) return nullptr;
  if (!region_.holds(data)) constants_.emplace_back(static_cast<const uint8_t*>(data), bytes);
  return region_.place(data, bytes);
}

size_t WeightStore::staging_bytes() const {
  size_t bytes = 256;
  for (const TiledMatrix& each : matrices_) {
    const size_t tile = each.stored_tile_bytes();
    bytes = std::max({bytes, tile, std::min(kStripBytes, 2 * each.main.bytes() + tile)});
  }
  return bytes;
}

void WeightStore::upload(Gpu& gpu) {
  region_.back_with(gpu.allocate(region_.bytes() + 256));
  for (const auto values : constants_) gpu.copy(region_.place(values.data(), 0), values.data(), values.size());
  for (TiledMatrix& each : matrices_) each.args = matrix(each.main, each.up);
  const Memory staging = gpu.allocate(staging_bytes());
  Uploader uploader(gpu, staging.get(), staging_bytes());
  uploader.queue(matrices_);
  gpu.finish();
}

}  // namespace hearth::cuda
