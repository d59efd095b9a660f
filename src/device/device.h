#pragma once

#include <memory>
#include <string>

#include "device/program.h"
#include "device/step.h"

namespace hearth {

// What a loaded program has room for.
struct Capacity {
  int step_tokens = 512;
  int step_outputs = 1;  // rows of logits in a step
  int sequences = 1;     // recurrent states, snapshots included
  int context = 4096;    // positions in one sequence
  int pages = 64;
  int window_pages = 0;
};

// Fails if the step asks for more.
void check_step(const Step& step, const Capacity& capacity);

struct Footprint {
  size_t weights = 0;
  size_t cache = 0;  // keys, values and recurrent state
  size_t scratch = 0;

  size_t total() const { return weights + cache + scratch; }
};

// Values on their way between devices, by id: [rows][width].
using Exchange = std::vector<std::vector<float>>;

// A program with its weights, cache and scratch on a device. One thread uses it at a time.
class Executable {
 public:
  virtual ~Executable() = default;

  // Runs a stage; a step goes through those that it needs in order. Exports are in `exchange` on return. The stage that
  // ends in Logits may return before it has finished, and queues a result. Only a one-stage program may be given
  // kLastPick.
  virtual void run(int stage, const Step& step, Exchange& exchange) = 0;

  // Waits for the oldest queued result. At most two are queued.
  virtual StepResult collect() = 0;

  // Copies recurrent state and convolution history, in order with the steps.
  virtual void copy_state(int from_sequence, int to_sequence) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;         // "CPU", "CUDA0"
  virtual std::string description() const = 0;  // the maker's name for it

  // What load() allocates. Reads no weights.
  virtual Footprint measure(const Program& program, const Capacity& capacity) const = 0;
  virtual std::unique_ptr<Executable> load(Program program, const Capacity& capacity) = 0;
};

}  // namespace hearth
