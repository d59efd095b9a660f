#pragma once

#include <array>

#include "model/model.h"

namespace hearth {

enum Side : uint8_t { kHost, kGpu };

template <class T>
using PerSide = std::array<T, 2>;

// Which operations run on the GPU.
struct Placement {
  int gpu_layers = 0;           // the head and the last N - 1 layers
  int cpu_moe_layers = 0;       // the experts of the first N layers stay on the host
  bool gpu_embeddings = false;  // tables of which a token reads one row

  bool operator==(const Placement&) const = default;
};

struct SplitProgram {
  PerSide<Program> programs;  // one without stages is not needed
  std::vector<Side> order;    // a step runs the next stage of each of these in turn
};

SplitProgram split_program(const Model& model, const Placement& placement);

}  // namespace hearth
