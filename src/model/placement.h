#pragma once

#include <array>

#include "model/model.h"

namespace hearth {

enum Side : uint8_t { kHost, kGpu };

template <class T>
using PerSide = std::array<T, 2>;

// Which of the host's weights a long prompt sends through the GPU.
struct Streaming {
  size_t buffer_bytes = 0;
  int tokens = 0;  // those whose copy a prompt of this length repays; 0: none
  bool experts = true;

  bool operator==(const Streaming&) const = default;
};

// Which operations run on the GPU.
struct Placement {
  int gpu_layers = 0;           // the head and the last N - 1 layers
  int cpu_moe_layers = 0;       // the experts of the first N layers stay on the host
  bool gpu_embeddings = false;  // tables of which a token reads one row
  Streaming streaming;

  bool operator==(const Placement&) const = default;
};

// For each operation.
std::vector<Side> sides_of(const Model& model, const Placement& placement);

// A part of a step's way: a stage of one side's program.
struct Leg {
  // A prompt of `least_tokens` or more runs this stage of the GPU instead of the host's. The host's stages before and
  // after its own, which have no operations and otherwise never run, hand the values out and take them back.
  struct Twin {
    int stage = 0;
    int least_tokens = 0;
  };

  Side side = kHost;
  int stage = 0;
  std::optional<Twin> twin;
  std::vector<int> first_exchanged, last_exchanged;  // value ids
  bool drafts = false;                               // is on the way of draft spans, and of no others
};

struct SplitProgram {
  PerSide<Program> programs;  // one without stages is not needed
  std::vector<Leg> legs;
};

SplitProgram split_program(const Model& model, const Placement& placement);

}  // namespace hearth
