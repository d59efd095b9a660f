#pragma once

#include <atomic>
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
    run(count, &task,
        [](const void* closure, int index, int thread) { (*static_cast<const Task*>(closure))(index, thread); });
  }

 private:
  using Call = void (*)(const void* closure, int index, int thread);

  // Unclaimed tasks: the first in the low half, the end in the high half.
  struct alignas(128) Share {
    std::atomic<uint64_t> range{0};
  };

  void run(int count, const void* closure, Call call);
  void work(int thread);
  void serve(int thread);

  std::vector<Share> shares_;
  std::mutex caller_;
  // Read only by a thread that holds a task, so a latecomer never sees half of the next job.
  alignas(128) const void* closure_ = nullptr;
  Call call_ = nullptr;
  alignas(128) std::atomic<int> unfinished_{0};
  alignas(128) std::atomic<int> sleepers_{0};
  std::atomic<int> alarm_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;
  std::vector<std::jthread> workers_;
};

}  // namespace hearth
