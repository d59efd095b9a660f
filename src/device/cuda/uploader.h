#pragma once

#include "base/thread_pool.h"
#include "device/cuda/gpu.h"
#include "device/cuda/kernels/arguments.h"
#include "format/tensor.h"

namespace hearth::cuda {

// Stored weights and their tiles on the card. With `up`, which has the same type and shape, the two are paired row by
// row.
struct TiledMatrix {
  // Leaves the addresses in `args` to the caller.
  TiledMatrix(Tensor main, Tensor up);

  size_t bytes() const { return main.matrices * args.tiles * args.tile_bytes; }
  // Kernels read a short last unit whole, and multiply what follows it by zero. So this many zeros must follow.
  size_t slack_bytes() const;
  size_t stored_tile_bytes() const;

  Tensor main, up;
  MatrixArgs args{};
};

// Takes matrices to the card in strips of whole tiles. Each reader fills its pinned buffer while the card copies and
// repacks what the others have read.
class Uploader {
 public:
  // `staging` is `strip_bytes` on the card, enough for a stored tile.
  Uploader(Gpu& gpu, uint8_t* staging, size_t strip_bytes);

  // Returns once everything is read, and its copying and repacking are queued.
  void queue(std::span<const TiledMatrix> matrices);

 private:
  Gpu& gpu_;
  uint8_t* staging_;
  size_t strip_bytes_;
  ThreadPool readers_;
  Memory pinned_;                 // a strip for each reader
  std::vector<uint64_t> in_use_;  // until this mark
};

}  // namespace hearth::cuda
