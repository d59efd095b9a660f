#pragma once

#include <cstddef>
#include <vector>

namespace hearth {

// A buffer in use from one moment to another, both included.
struct Lifetime {
  int first = 0;
  int last = 0;
  size_t bytes = 0;
};

struct ArenaLayout {
  std::vector<size_t> offsets;  // multiples of 256
  size_t bytes = 0;
};

// Places buffers so that those in use together do not overlap.
ArenaLayout lay_out_arena(const std::vector<Lifetime>& buffers);

}  // namespace hearth
