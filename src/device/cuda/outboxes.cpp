#include "device/cuda/outboxes.h"

#include <algorithm>

#include "base/portable.h"

namespace hearth::cuda {

void Outboxes::make_room(const std::vector<size_t>& bytes_by_rank) {
  sizes_.resize(bytes_by_rank.size());
  for (size_t rank = 0; rank < sizes_.size(); ++rank)
    sizes_[rank] = std::max({sizes_[rank], round_up<size_t>(bytes_by_rank[rank], 256), size_t{256}});
}

// The second exchange keeps `mine` alive until all have read it.
template <class T>
std::vector<T> Outboxes::share(const T& mine) {
  const std::vector<size_t> sizes(sizes_.size(), sizeof(T));
  std::vector<T> all;
  for (const void* shown : link_->exchange(&mine, sizes)) all.push_back(*static_cast<const T*>(shown));
  link_->exchange(nullptr, sizes);
  return all;
}

void Outboxes::allocate(Gpu& gpu, int card, int rank, std::shared_ptr<Collective> link, bool may_use_peers) {
  if (sizes_.empty()) return;
  gpu_ = &gpu;
  rank_ = rank;
  link_ = std::move(link);
  if (!link_->shares_memory()) {
    for (const size_t size : sizes_) memory_.push_back(gpu.allocate_host(2 * size));
    return;
  }
  const bool reaches_all =
      std::ranges::all_of(share(card), [&](int other) { return may_use_peers && gpu.reach(other); });
  const bool on_cards = std::ranges::count(share(reaches_all ? 1 : 0), 0) == 0;
  const Memory own = on_cards ? gpu.allocate(bytes(rank)) : gpu.allocate_host(bytes(rank));
  gpu.finish();
  memory_ = share(own);
}

float* Outboxes::of(size_t rank, int turn) const {
  static float nowhere = 0;  // while only sizes are wanted
  return memory_.empty() ? &nowhere : reinterpret_cast<float*>(memory_[rank].get() + turn * sizes_[rank]);
}

void Outboxes::meet(int turn, std::span<const size_t> bytes_by_rank) {
  if (link_->shares_memory()) {
    for (const auto& [gpu, mark] : share(Point{gpu_, gpu_->mark()})) {
      if (gpu != gpu_) gpu_->follow(*gpu, mark);
    }
    return;
  }
  gpu_->finish();
  const std::vector<const void*> shown = link_->exchange(of(rank_, turn), bytes_by_rank);
  for (size_t rank = 0; rank < shown.size(); ++rank) {
    if (rank != rank_)
      std::copy_n(static_cast<const float*>(shown[rank]), bytes_by_rank[rank] / sizeof(float), of(rank, turn));
  }
}

}  // namespace hearth::cuda
