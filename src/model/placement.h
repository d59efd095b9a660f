#pragma once

#include <array>

#include "model/model.h"

namespace hearth {

// The host, or one of the devices from kGpu on. Those are GPUs, or CPUs that stand in their place: parts of this one,
// or other processes'.
using Side = int;
constexpr Side kHost = 0, kGpu = 1;

template <class T>
using PerSide = std::array<T, 1 + kMostDevices>;

// Which of the host's weights a long prompt sends through the GPU.
struct Streaming {
  size_t buffer_bytes = 0;
  int tokens = 0;  // those whose copy a prompt of this length repays; 0: none
  bool experts = true;

  bool operator==(const Streaming&) const = default;
};

// Where the user has put an operation, whatever its layer's place.
enum class Pin : uint8_t { none, host, gpu };

// Which operations run on the GPUs.
struct Placement {
  int gpu_layers = 0;           // the head and the last N - 1 layers
  int cpu_moe_layers = 0;       // the experts of the first N layers stay on the host
  bool gpu_embeddings = false;  // tables of which a token reads one row
  Streaming streaming;
  std::vector<double> shares{1};  // of the sides from kGpu on, in any unit
  bool by_tensor = false;         // each has its share of every layer, and not of the layers
  std::vector<Pin> pins;          // for the first operations

  bool operator==(const Placement&) const = default;
};

// Of the GPUs' layers, for each share.
std::vector<int> layer_counts(const Placement& placement);

// The sides beyond the host that have a part.
std::vector<Side> gpus_of(const Placement& placement);

// For each operation. In a tensor split, the first GPU stands for all.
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
  Side first_gpu = kGpu;  // has the twins
};

SplitProgram split_program(const Model& model, const Placement& placement);

}  // namespace hearth
