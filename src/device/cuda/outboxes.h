#pragma once

#include <vector>

#include "device/collective.h"
#include "device/cuda/gpu.h"

namespace hearth::cuda {

// Where the ranks of a tensor split leave their parts for each other: on their cards if all can read each other's, and
// else in pinned host memory. Each has two, which it fills in turn.
//
// No kernel waits for another card. Ranks of one process meet by events, which holds up their queues but not the host;
// those of several processes finish their work and send the bytes.
class Outboxes {
 public:
  void make_room(const std::vector<size_t>& bytes_by_rank);
  size_t bytes(int rank) const { return sizes_.empty() ? 0 : 2 * sizes_[rank]; }

  // Together with the other ranks.
  void allocate(Gpu& gpu, int card, int rank, std::shared_ptr<Collective> link, bool may_use_peers);

  float* of(size_t rank, int turn) const;

  // Lets what is queued next read what every rank has queued so far.
  void meet(int turn, std::span<const size_t> bytes_by_rank);

 private:
  template <class T>
  std::vector<T> share(const T& mine);

  struct Point {
    Gpu* gpu;
    uint64_t mark;
  };

  std::vector<size_t> sizes_;  // of one outbox, by rank
  std::vector<Memory> memory_;
  Gpu* gpu_ = nullptr;
  size_t rank_ = 0;
  std::shared_ptr<Collective> link_;
};

}  // namespace hearth::cuda
