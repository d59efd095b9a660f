#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace hearth {

// Runs numbered tasks on a fixed set of threads, the caller among them. Each thread starts on a run of consecutive
// tasks and then takes from the ends of the others' runs, so a slow or sleeping thread holds up only the task that it
// has begun. Idle threads spin briefly, then sleep.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int size() const { return static_cast<int>(shares_.size()); }

  // Calls task(index, thread) for each index below `count`, with `thread` below size(), and waits for all. Rethrows the
  // first exception. Callers take turns; a task must not call run().
  template <class Task>
  void run(int count, const Task& task) {
    run_ranges(count, {1, 1}, [&task](int first, int end, int thread) {
      for (int index = first; index < end; ++index) task(index, thread);
    });
  }

  // How many indices a thread should take at once.
  struct alignas(8) Grain {
    int least;
    int most;
  };

  // The same with task(first, end, thread). A thread takes a third of what is left in a run, so there are few ranges,
  // and the last ones, for which others may have to wait, are short.
  template <class Task>
  void run_ranges(int count, Grain grain, const Task& task) {
    run(count, grain, &task, [](const void* closure, int first, int end, int thread) {
      (*static_cast<const Task*>(closure))(first, end, thread);
    });
  }

  // Two runs of memory that a thread expects to read next. They need not stay mapped.
  struct Expected {
    const uint8_t* first = nullptr;
    ptrdiff_t second = 0;  // its distance from the first
    size_t bytes = 0;      // in each
  };

  // From a task, for its own thread, which then prefetches that memory whenever it has to wait.
  void expect(int thread, const Expected& memory) { shares_[thread].expected = memory; }

  // For benchmarks: where this is set, a caller counts its runs that took several threads, and their time.
  struct Tally {
    int meetings = 0;
    double seconds = 0;
  };
  static inline thread_local Tally* tally = nullptr;

 private:
  using Call = void (*)(const void* closure, int first, int end, int thread);

  struct Share {
    alignas(128) std::atomic<uint64_t> range{
        0};  // unclaimed tasks: the first in the low half, the end in the high half
    alignas(128) Expected expected;
  };

  void run(int count, Grain grain, const void* closure, Call call);
  void work(int thread);
  void serve(int thread);

  std::vector<Share> shares_;
  std::mutex caller_;
  // Read only by a thread that holds a task, so a latecomer never sees half of the next job.
  alignas(128) const void* closure_ = nullptr;
  Call call_ = nullptr;
  std::atomic<Grain> grain_{{1, 1}};  // this is read sooner, but any grain gives the right result
  alignas(128) std::atomic<int> unfinished_{0};
  alignas(128) std::atomic<int> sleepers_{0};
  std::atomic<int> alarm_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  std::vector<std::jthread> workers_;
};

}  // namespace hearth
