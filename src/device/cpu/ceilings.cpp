#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>

#include "base/cpu_topology.h"
#include "base/pages.h"
#include "base/thread_pool.h"
#include "device/cpu/cpu_device.h"
#include "device/cpu/kernels/kernels.h"

namespace hearth {
namespace {

// The best of several rounds, in which each task returns how much it did.
template <class Task>
double best_rate(ThreadPool& pool, int rounds, int tasks, const Task& task) {
  double best = 0;
  for (int round = 0; round < rounds; ++round) {
    std::atomic<int64_t> done = 0;
    const auto start = std::chrono::steady_clock::now();
    pool.run(tasks, [&](int index, int /*thread*/) { done += task(index); });
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, static_cast<double>(done) / seconds.count());
  }
  return best;
}

}  // namespace

CpuCeilings measure_cpu_ceilings(const CpuOptions& options) {
  constexpr size_t kPiece = size_t{1} << 20;
  const cpu::Kernels& kernels = cpu::kernels_for(options.instruction_set);
  ThreadPool pool(options.threads > 0 ? options.threads : default_thread_count());
  const auto pieces = static_cast<int>(std::clamp<size_t>(available_memory() / 2 / kPiece, 1, 1024));
  const Pages memory(pieces * kPiece);
  pool.run(pieces, [&](int piece, int /*thread*/) { memset(memory.at(piece * kPiece), 1, kPiece); });

  // Processors differ in how they like to be read, so the ceiling is the best of several ways.
  double read_rate = 0;
  for (const int streams : {1, 2, 4}) {
    for (const int prefetch_bytes : {0, 512, 2048}) {
      read_rate = std::max(read_rate, best_rate(pool, 2, pieces, [&](int piece) {
                             kernels.read_through(memory.at(piece * kPiece), kPiece, streams, prefetch_bytes);
                             return static_cast<int64_t>(kPiece);
                           }));
    }
  }
  const auto multiply = [&](int /*task*/) { return 2 * kernels.multiply_add(30'000); };
  return {read_rate, best_rate(pool, 8, 64 * pool.size(), multiply)};
}

}  // namespace hearth
