#pragma once

#include <cstddef>

namespace hearth {

struct MemoryUse {
  size_t gpu_bytes = 0;
  size_t host_bytes = 0;

  void operator+=(const MemoryUse& more) {
    gpu_bytes += more.gpu_bytes;
    host_bytes += more.host_bytes;
  }
};

// The other models of a router, as the one that is loading sees them.
class Neighbours {
 public:
  struct Holdings {
    MemoryUse planned;
    size_t untouched_host_bytes = 0;  // of those: the system counts them as free until a cache grows into them
  };

  virtual ~Neighbours() = default;

  // First called once the model is known to be sound, so that a damaged file costs no other model its place.
  virtual Holdings holdings() = 0;
  // Returns when one of them has gone.
  virtual void make_room() = 0;
  virtual void announce(MemoryUse planned, int context) = 0;
};

}  // namespace hearth
