#pragma once

#include "device/cuda/region.h"
#include "device/cuda/uploader.h"

namespace hearth::cuda {

// A program's constants on the card. Asking for one reserves its place, once; upload() then fills them all.
class WeightStore {
 public:
  // With `up`, which has the same type and shape, the two are paired row by row.
  MatrixArgs matrix(const Tensor& main, const Tensor& up = {});
  // Null if empty. The vector must stay where it is.
  const float* floats(const std::vector<float>& values);
  const int32_t* integers(const std::vector<int32_t>& values);
  // Likewise, for a vector that is made once, for that source.
  template <class Make>
  const float* derived(const void* source, Make make) {
    const auto [entry, added] = derived_.try_emplace(source);
    if (added) entry->second = make();
    return floats(entry->second);
  }
  // The lattice of a grid format, or null.
  const uint8_t* grid(WeightType type);

  size_t bytes() const { return region_.bytes(); }
  // Taken on the card while uploading, and freed afterwards.
  size_t staging_bytes() const;
  void upload(Gpu& gpu);

 private:
  const uint8_t* constant(const void* data, size_t bytes);

  Region region_;
  std::vector<TiledMatrix> matrices_;
  std::vector<std::span<const uint8_t>> constants_;
  std::map<const void*, std::vector<float>> derived_;
};

}  // namespace hearth::cuda
