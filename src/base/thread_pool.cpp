#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/portable.h"

namespace hearth {
namespace {

using Clock = std::chrono::steady_clock;

// Longer than the pause between two tokens, so that generation never pays for a wake-up.
constexpr std::chrono::microseconds kSpinTime{400};

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

void prefetch_or_relax(ThreadPool::Expected& memory) {
  constexpr size_t kBytes = 256;
  if (memory.bytes < kBytes) return relax();
  for (size_t line = 0; line < kBytes; line += 64) {
    __builtin_prefetch(memory.first + line, 0, 2);
    __builtin_prefetch(memory.first + memory.second + line, 0, 2);
  }
  memory.first += kBytes;
  memory.bytes -= kBytes;
}

template <class Condition>
bool spin_until(const Condition& holds, ThreadPool::Expected& memory) {
  if (holds()) return true;
  const auto deadline = Clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 64; ++i) {
      if (holds()) return true;
      prefetch_or_relax(memory);
    }
  } while (Clock::now() < deadline);
  return false;
}

bool is_empty(uint64_t range) { return static_cast<uint32_t>(range) == range >> 32; }

struct Claim {
  int first = 0;
  int count = 0;
};

Claim claim(std::atomic<uint64_t>& range, const std::atomic<ThreadPool::Grain>& grain, bool from_front) {
  for (uint64_t seen = range.load(std::memory_order_acquire); !is_empty(seen);) {
    const auto first = static_cast<int>(static_cast<uint32_t>(seen));
    const auto end = static_cast<int>(seen >> 32);
    const auto [least, most] = grain.load(std::memory_order_relaxed);
    const int count = std::min(std::clamp((end - first) / 3, least, most), end - first);
    const uint64_t rest = from_front ? seen + count : seen - (static_cast<uint64_t>(count) << 32);
    if (range.compare_exchange_weak(seen, rest, std::memory_order_acquire)) {
      return {from_front ? first : end - count, count};
    }
  }
  return {};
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

void ThreadPool::run(int count, Grain grain, const void* closure, Call call) {
  const std::scoped_lock turn(caller_);
  const int threads = std::min(ceil_div(count, grain.least), size());
  if (threads <= 1) {
    if (count > 0) call(closure, 0, count, 0);
    return;
  }
  const auto start = tally != nullptr ? Clock::now() : Clock::time_point();
  closure_ = closure;
  call_ = call;
  grain_.store(grain, std::memory_order_relaxed);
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
  if (!spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; }, shares_[0].expected)) {
    for (int left = unfinished_; left != 0; left = unfinished_) unfinished_.wait(left);
  }
  if (tally != nullptr) {
    ++tally->meetings;
    tally->seconds += std::chrono::duration<double>(Clock::now() - start).count();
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
    for (Claim tasks; (tasks = claim(range, grain_, i == 0)).count > 0; finished += tasks.count) {
      try {
        call_(closure_, tasks.first, tasks.first + tasks.count, thread);
      } catch (...) {
        if (!failed_.exchange(true)) failure_ = std::current_exception();
      }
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
    if (!spin_until(wanted, shares_[thread].expected)) {
      const int alarm = alarm_;
      ++sleepers_;
      if (!wanted()) alarm_.wait(alarm);
      --sleepers_;
    }
    work(thread);
  }
}

}  // namespace hearth
