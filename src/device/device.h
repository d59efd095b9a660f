#pragma once

#include <memory>
#include <span>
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
  int running = 1;         // sequences 0 to running - 1 take steps; the others only hold copies of state
  int guesses = 0;         // in one span
  size_t spill_bytes = 0;  // of host memory, which the engine may fill with pages and states that leave the devices
};

// Fails if the step asks for more.
void check_step(const Step& step, const Capacity& capacity);

// Where the operations take the span's first token to be.
inline int first_position(const Program& program, const Span& span) {
  return span.role == Role::draft && program.drafts_stand_still ? span.position - span.draft_depth - 1 : span.position;
}

// For the pick that follows `guesses` of the span's guesses: the new token's position, and the penalties' window.
inline int picked_position(const Span& span, int guesses) {
  return span.position + static_cast<int>(span.tokens.size()) - span.guesses + guesses;
}
std::vector<Token> recent_after(const Span& span, int guesses);

struct Footprint {
  size_t weights = 0;
  size_t cache = 0;  // keys, values and recurrent state
  size_t scratch = 0;

  size_t total() const { return weights + cache + scratch; }
};

// Values on their way between devices, by id: [rows][width].
using Exchange = std::vector<std::vector<float>>;

// What the engine hands out and moves: a page of either pool, across all layers, or one sequence's recurrent state.
enum class Unit : uint8_t { page, window_page, state };

inline Unit unit_of(const KvCache& cache) { return cache.window != 0 ? Unit::window_page : Unit::page; }

// A program with its weights, cache and scratch on a device. One thread uses it at a time.
class Executable {
 public:
  virtual ~Executable() = default;

  // Runs a stage; a step goes through those that it needs in order. Exports are in `exchange` on return. The stage that
  // has Logits may return before it has finished, and queues a result. kLastPick may be given only if a step takes one
  // stage, and not after a span with guesses.
  virtual void run(int stage, const Step& step, Exchange& exchange) = 0;

  // Waits for the oldest queued result. At most two are queued.
  virtual StepResult collect() = 0;

  // After a span with guesses has been collected: leaves the state as if the span had ended after that many of them.
  virtual void commit(int /*sequence*/, int /*kept_guesses*/) {}

  // These happen in order with the steps. Saved bytes suit only the same model, placement and kind of device.
  virtual size_t bytes_of(Unit unit) const;
  virtual void copy(Unit unit, int from, int to);
  virtual void save(Unit unit, int index, std::span<uint8_t> bytes);
  virtual void restore(Unit unit, int index, std::span<const uint8_t> bytes);

 protected:
  // Unit i has `bytes` at first + i * stride, in the device's memory.
  struct Extent {
    uint8_t* first = nullptr;
    size_t bytes = 0;
    size_t stride = 0;
  };

  virtual std::vector<Extent> extents(Unit /*unit*/) const { return {}; }

  // Brings the sequence's extents up to its last commit.
  virtual void settle(int /*sequence*/) {}

  // Between any two of the host's and the device's memory. May only queue the copy.
  virtual void move_bytes(void* to, const void* from, size_t bytes);
  virtual void finish_moves() {}
};

class Device {
 public:
  virtual ~Device() = default;

  virtual std::string name() const = 0;         // "CPU", "CUDA0"
  virtual std::string description() const = 0;  // the maker's name for it

  virtual bool is_gpu() const { return false; }
  // For a device of another process: this process's end of the link to it.
  virtual std::shared_ptr<Collective> link() const { return nullptr; }

  // What load() allocates. Reads no weights.
  virtual Footprint measure(const Program& program, const Capacity& capacity) const = 0;
  virtual std::unique_ptr<Executable> load(Program program, const Capacity& capacity) = 0;
};

}  // namespace hearth
