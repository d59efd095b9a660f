#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace hearth {
namespace {

// Longer than the pause between two tokens, so that generation never pays for a wake-up.
constexpr std::chrono::microseconds kSpinTime{400};

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

template <class Condition>
bool spin_until(const Condition& holds) {
  if (holds()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (holds()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

bool is_empty(uint64_t range) { return static_cast<uint32_t>(range) == range >> 32; }

// The claimed task, or -1.
int claim(std::atomic<uint64_t>& range, bool from_front) {
  uint64_t seen = range.load(std::memory_order_relaxed);
  while (!is_empty(seen)) {
    const uint64_t rest = from_front ? seen + 1 : seen - (uint64_t{1} << 32);
    if (range.compare_exchange_weak(seen, rest, std::memory_order_acquire, std::memory_order_relaxed)) {
      return static_cast<int>(from_front ? static_cast<uint32_t>(seen) : rest >> 32);
    }
  }
  return -1;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(std::max(threads, 1)) {
  for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++alarm_;
  alarm_.notify_all();
}

void ThreadPool::run(int count, const void* closure, Call call) {
  const std::scoped_lock turn(caller_);
  const int threads = std::min(count, size());
  if (threads <= 1) {
    for (int index = 0; index < count; ++index) call(closure, index, 0);
    return;
  }
  closure_ = closure;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  const auto start_of = [&](int thread) { return static_cast<uint64_t>(count) * thread / threads; };
  for (int thread = 0; thread < threads; ++thread) {
    shares_[thread].range.store(start_of(thread + 1) << 32 | start_of(thread), std::memory_order_release);
  }
  if (sleepers_.fetch_add(0) > 0) {  // a read-modify-write, so that a thread on its way to sleep sees its share
    ++alarm_;
    alarm_.notify_all();
  }

  work(0);
  if (!spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; })) {
    for (int left = unfinished_; left != 0; left = unfinished_) unfinished_.wait(left);
  }
  if (failed_) {
    failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void ThreadPool::work(int thread) {
  for (int i = 0; i < size(); ++i) {
    std::atomic<uint64_t>& range = shares_[(thread + i) % size()].range;
    int finished = 0;
    for (int index = claim(range, i == 0); index >= 0; index = claim(range, i == 0)) {
      try {
        call_(closure_, index, thread);
      } catch (...) {
        if (!failed_.exchange(true)) failure_ = std::current_exception();
      }
      ++finished;
    }
    if (finished > 0 && unfinished_.fetch_sub(finished) == finished) {
      unfinished_.notify_one();
      return;
    }
  }
}

void ThreadPool::serve(int thread) {
  const auto wanted = [&] { return !is_empty(shares_[thread].range.load(std::memory_order_relaxed)) || stopping_; };
  while (!stopping_) {
    if (!spin_until(wanted)) {
      const int alarm = alarm_;
      ++sleepers_;
      if (!wanted()) alarm_.wait(alarm);
      --sleepers_;
    }
    work(thread);
  }
}

}  // namespace hearth
