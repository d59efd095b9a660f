#include "device/cuda/weight_stream.h"

#include <algorithm>
#include <bit>

#include "base/portable.h"

namespace hearth::cuda {
namespace {

constexpr size_t kLeastRows = 32;  // halves are shuffled within runs of as many columns
constexpr size_t kStrips = 8;      // in a full buffer: one for each reader

Affine rows_of(const Affine& whole, int first, int count) {
  Affine part{slice_rows(whole.weight, first, count)};
  for (size_t start = first; start < whole.bias.size(); start += whole.weight.rows) {
    const auto run = std::span(whole.bias).subspan(start, count);
    part.bias.insert(part.bias.end(), run.begin(), run.end());
  }
  return part;
}

}  // namespace

const std::vector<WeightStream::Slice>& WeightStream::slices(const Affine& main, const Affine* up, size_t bytes) {
  std::vector<Slice>& slices = slices_[&main];
  if (!slices.empty()) return slices;
  const auto rows = static_cast<int>(main.weight.rows);
  const size_t row_bytes = main.weight.bytes() / rows * (up != nullptr ? 2 : 1);
  const auto most = static_cast<int>(std::bit_floor(std::max(bytes / row_bytes, kLeastRows)));  // fills whole blocks
  for (int first = 0; first < rows; first += most) {
    const int count = std::min(most, rows - first);
    slices.push_back(
        {first, count, rows_of(main, first, count), up != nullptr ? rows_of(*up, first, count) : Affine{}});
  }
  return slices;
}

TiledMatrix WeightStream::place(const Tensor& main, const Tensor& up) {
  TiledMatrix slice(main, up);
  slice.args.data = memory_.get();
  if (memory_) return slice;
  slack_bytes_ = std::max(slack_bytes_, slice.slack_bytes());
  tiled_bytes_ = std::max(tiled_bytes_, slice.bytes());
  stored_tile_bytes_ = std::max(stored_tile_bytes_, slice.stored_tile_bytes());
  return slice;
}

size_t WeightStream::buffer_bytes() const { return round_up<size_t>(tiled_bytes_ + slack_bytes_, 256); }

size_t WeightStream::strip_bytes() const { return round_up<size_t>(tiled_bytes_ / kStrips + stored_tile_bytes_, 256); }

void WeightStream::allocate(Gpu& gpu) {
  if (bytes() == 0) return;
  memory_ = gpu.allocate(bytes());
  zeros_ = gpu.allocate_host(slack_bytes_);
  std::fill_n(zeros_.get(), slack_bytes_, 0);
  uploader_ = std::make_unique<Uploader>(gpu, memory_.get() + buffer_bytes(), strip_bytes());
}

void WeightStream::fill(Gpu& gpu, const TiledMatrix& slice) {
  uploader_->queue({&slice, 1});
  // Products read weights before they wait for the kernel in front of them. With a copy there, they start after it.
  gpu.copy(memory_.get() + slice.bytes(), zeros_.get(), slack_bytes_);
}

}  // namespace hearth::cuda
