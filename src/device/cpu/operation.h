#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <span>

#include "base/thread_pool.h"
#include "device/cpu/kernels/kernels.h"
#include "device/cpu/weights.h"
#include "device/host_executable.h"

namespace hearth::cpu {

// Hands out offsets into a block of memory that is allocated later.
class Region {
 public:
  template <class T = uint8_t>
  size_t take(size_t count) {
    const size_t offset = bytes_;
    bytes_ += round_up<size_t>(count * sizeof(T), 128);
    return offset;
  }
  void cover(const Region& other) { bytes_ = std::max(bytes_, other.bytes_); }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

struct CachePlace {
  size_t offset = 0;
  size_t page_bytes = 0;
};

struct ProductJob;

// What operations ask for as they are prepared. Nothing large is allocated or read until all have.
struct Plan {
  const Program& program;
  Capacity capacity;
  const Kernels& kernels;
  Weights weights;
  Region scratch;         // the running operation's; each starts at offset 0
  Region thread_scratch;  // likewise, for each thread
  Region tables;          // kept between steps
  Region cache;
  Region state;                                       // for each sequence
  std::map<int, CachePlace> caches;                   // by id, in `cache`
  std::vector<std::pair<const Rope*, size_t>> ropes;  // in `tables`
  std::set<int> read_at_outputs;                      // ids of values whose other rows nothing reads
  // Where the last operation with products keeps the jobs that follow its own.
  std::span<const ProductJob>* following_jobs = nullptr;

  // The most rows that a value has in a step.
  size_t most_rows(Value value) const {
    return program.values[value.id].rows == Rows::outputs ? capacity.step_outputs : capacity.step_tokens;
  }
};

// What a running operation works with.
struct Context {
  const HostExecutable& values;
  const Kernels& kernels;
  ThreadPool* pool;  // the running step's
  Pages scratch, tables, cache, states, thread_scratch;
  size_t state_bytes = 0;
  size_t thread_bytes = 0;

  template <class T = uint8_t>
  T* own(int thread, size_t offset) const {
    return thread_scratch.at<T>(thread * thread_bytes + offset);
  }
  float* state(int sequence, size_t offset) const { return states.at<float>(sequence * state_bytes + offset); }

  // Calls body(row, thread) for each row, in tasks that are worth handing to another thread.
  template <class Body>
  void for_each_row(size_t rows, int width, const Body& body) const {
    const int count = static_cast<int>(rows);
    const int step = ceil_div(8192, width);
    pool->run(ceil_div(count, step), [&](int task, int thread) {
      for (int row = task * step; row < std::min(count, (task + 1) * step); ++row) body(row, thread);
    });
  }
};

class Operation {
 public:
  virtual ~Operation() = default;
  virtual void run(const Context& context) = 0;
};

// The result refers to `op`.
std::unique_ptr<Operation> prepare(const Embed& op, Plan& plan);
std::unique_ptr<Operation> prepare(const Combine& op, Plan& plan);
std::unique_ptr<Operation> prepare(const Linear& op, Plan& plan);
std::unique_ptr<Operation> prepare(const Experts& op, Plan& plan);
std::unique_ptr<Operation> prepare(const Attention& op, Plan& plan);
std::unique_ptr<Operation> prepare(const ShortConvolution& op, Plan& plan);
std::unique_ptr<Operation> prepare(const DeltaRule& op, Plan& plan);

}  // namespace hearth::cpu
