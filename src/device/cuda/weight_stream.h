#pragma once

#include <map>

#include "device/cuda/uploader.h"
#include "device/program.h"

namespace hearth::cuda {

// The one buffer through which the matrices of streamed stages pass, a slice of their rows at a time.
class WeightStream {
 public:
  // Outputs [first, first + count) of a product.
  struct Slice {
    int first = 0, count = 0;
    Affine main, up;
  };

  // Slices of about `bytes`, which last as long as the stream. `main` must stay where it is.
  const std::vector<Slice>& slices(const Affine& main, const Affine* up, size_t bytes);
  // Makes room for a slice. Its address is meaningless before allocate().
  TiledMatrix place(const Tensor& main, const Tensor& up);

  size_t bytes() const { return tiled_bytes_ == 0 ? 0 : buffer_bytes() + strip_bytes(); }
  void allocate(Gpu& gpu);
  // Queues a slice's way into the buffer, behind the kernels that read the one before.
  void fill(Gpu& gpu, const TiledMatrix& slice);

 private:
  size_t buffer_bytes() const;
  size_t strip_bytes() const;

  std::map<const Affine*, std::vector<Slice>> slices_;
  // The most that a slice needs.
  size_t tiled_bytes_ = 0;
  size_t stored_tile_bytes_ = 0;
  size_t slack_bytes_ = 256;
  Memory memory_;  // the buffer, then a strip for staging
  Memory zeros_;   // pinned
  std::unique_ptr<Uploader> uploader_;
};

}  // namespace hearth::cuda
