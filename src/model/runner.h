#pragma once

#include "device/device.h"

namespace hearth {

// One device's part of the memory plan.
struct DeviceMemory {
  std::string name, description;
  std::string holds;  // "17 of 41 layers"
  Footprint planned;
  size_t free_bytes = 0;  // before loading
};

// What the engine must know of a loaded model.
struct RunnerShape {
  int vocabulary = 0;
  int window = 0;          // the widest sliding window, or 0
  bool recurrent = false;  // has state that cannot be rewound, only copied
  // Results repeat only if a prompt is cut at multiples of this many positions: 1 on a CPU.
  int prompt_alignment = 1;
  // Whether a cached token that was generated equals the same token processed as a prompt: not on a GPU.
  bool roles_agree = true;
  // Whether submit() can return before the step has run. If not, running ahead would only delay each token.
  bool asynchronous = true;
  bool has_drafter = false;  // takes draft spans
  // If not 0, the model ends before its head, and a row of "logits" is a final hidden state of this width.
  int embedding = 0;
  Capacity capacity;
  std::vector<DeviceMemory> memory;
};

// A loaded model, on whatever devices. Two steps may be outstanding, so that a GPU never waits for the host.
class Runner {
 public:
  virtual ~Runner() = default;

  virtual const RunnerShape& shape() const = 0;
  virtual void submit(Step step) = 0;
  virtual StepResult collect() = 0;  // of the oldest outstanding step

  // As Executable's, over all devices.
  virtual void commit(int sequence, int kept_guesses) = 0;
  virtual size_t bytes_of(Unit unit) const = 0;
  virtual void copy(Unit unit, int from, int to) = 0;
  virtual void save(Unit unit, int index, std::span<uint8_t> bytes) = 0;
  virtual void restore(Unit unit, int index, std::span<const uint8_t> bytes) = 0;
};

}  // namespace hearth
