#pragma once

#include <memory>
#include <string>

#include "model/cluster/ranks.h"
#include "model/devices.h"

namespace hearth {

// The processes of one `mpirun`. Rank 0 plans and serves; every rank has one device, a GPU or else its CPU.
class Cluster {
 public:
  // Nothing unless a launcher started this process among others. Ranks of different `build` refuse each other.
  static std::unique_ptr<Cluster> join(std::string build);

  Cluster(std::shared_ptr<Ranks> ranks, std::string build);
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster();  // rank 0 dismisses the others

  bool leads() const { return ranks_->rank() == 0; }

  // On rank 0. Fails if a rank has another file.
  Hardware find_hardware(const ModelFile& file, const LoadSettings& settings);

  // On the other ranks: does what rank 0 asks, until it is dismissed.
  void follow(const ModelFile& file, const LoadSettings& settings);

 private:
  std::shared_ptr<Ranks> ranks_;
  std::string build_;
};

}  // namespace hearth
