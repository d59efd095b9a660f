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

// Over some rounds, in which each task returns how much it did.
template <class Task>
double mean_rate(ThreadPool& pool, int rounds, int tasks, const Task& task) {
  std::atomic<int64_t> done = 0;
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < rounds; ++round) pool.run(tasks, [&](int index, int /*thread*/) { done += task(index); });
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  return static_cast<double>(done) / seconds.count();
}

double read_bandwidth(ThreadPool& pool, const cpu::Kernels& kernels) {
  constexpr size_t kPiece = size_t{2} << 20;
  const size_t wanted = std::clamp(128 * pool.size(), 256, 512);  // far more than the caches hold
  const auto pieces = static_cast<int>(std::clamp<size_t>(available_memory() / 2 / kPiece, 1, wanted));
  const Pages memory(pieces * kPiece);
  pool.run(pieces, [&](int piece, int /*thread*/) { memset(memory.at(piece * kPiece), 1, kPiece); });
  using Way = std::pair<int, int>;  // streams, and the bytes that they prefetch ahead
  const auto read = [&](Way way, int passes) {
    return mean_rate(pool, passes, pieces, [&](int piece) {
      kernels.read_through(memory.at(piece * kPiece), kPiece, way.first, way.second);
      return static_cast<int64_t>(kPiece);
    });
  };

  // Processors differ in how they like to be read. The best of several trials would flatter a machine whose speed
  // wavers, so it only picks the way, which is then timed as a model is: by the mean over many passes.
  std::pair<double, Way> best;
  for (const Way way : {Way{1, 0}, {2, 0}, {4, 0}, {1, 1536}, {2, 1536}}) best = std::max(best, {read(way, 1), way});
  return read(best.second, 8);
}

// Nothing but other programs can lower this, so the best round counts.
double int8_peak(ThreadPool& pool, const cpu::Kernels& kernels) {
  const auto multiply = [&](int /*task*/) { return 2 * kernels.multiply_add(10'000); };
  double best = 0;
  for (int round = 0; round < 8; ++round) best = std::max(best, mean_rate(pool, 1, 32 * pool.size(), multiply));
  return best;
}

}  // namespace

CpuCeilings measure_cpu_ceilings(const CpuOptions& options) {
  const cpu::Kernels& kernels = cpu::kernels_for(options.instruction_set);
  ThreadPool pool(options.threads > 0 ? options.threads : default_thread_count());
  return {read_bandwidth(pool, kernels), int8_peak(pool, kernels)};
}

}  // namespace hearth
