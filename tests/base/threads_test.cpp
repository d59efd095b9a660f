#include <gtest/gtest.h>
#include <chrono>

#include <numeric>

#include "base/cpu_topology.h"
#include "base/error.h"
#include "base/thread_pool.h"
#include "scratch.h"

namespace hearth {
namespace {

TEST(ThreadPool, RunsEachTaskOnceAndNoThreadTwiceAtATime) {
  for (const int threads : {1, 2, 17}) {
    ThreadPool pool(threads);
    std::vector<std::atomic<int>> busy(threads);
    for (int count = 0; count < 200; ++count) {
      std::vector<int> runs(count);
      pool.run(count, [&](int task, int thread) {
        runs[task] += ++busy.at(thread);
        --busy[thread];
      });
      ASSERT_EQ(runs, std::vector<int>(count, 1));
    }
  }
}

TEST(ThreadPool, WakesSleepersWhoTakeOverFromAStalledThread) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::atomic<int> finished = 0;
  pool.run(30, [&](int task, int /*thread*/) {
    while (task == 0 && finished < 29) std::this_thread::yield();
    ++finished;
  });
  EXPECT_EQ(finished, 30);
}

TEST(ThreadPool, CoversEachIndexOnceInRangesWithinTheGrain) {
  ThreadPool pool(3);
  for (int count = 16; count < 900; count += 13) {
    std::vector<int> runs(count);
    pool.run_ranges(count, {5, 40}, [&](int first, int end, int thread) {
      EXPECT_LE(end - first, 40);
      for (int index = first; index < end; ++index) ++runs[index];
      pool.expect(thread, {reinterpret_cast<const uint8_t*>(runs.data()), 1 << 20, 1 << 16});  // soon stale
    });
    ASSERT_EQ(runs, std::vector<int>(count, 1));
  }
}

TEST(ThreadPool, LeavesAStalledThreadOnlyTheRangeThatItHasBegun) {
  ThreadPool pool(2);
  std::atomic<int> unfinished = 1000;
  pool.run_ranges(1000, {4, 50}, [&](int first, int end, int /*thread*/) {
    while (first == 0 && unfinished > end) std::this_thread::yield();
    unfinished -= end - first;
  });
  EXPECT_EQ(unfinished, 0);
}

TEST(ThreadPool, PassesOnAFailureAndCarriesOn) {
  ThreadPool pool(4);
  EXPECT_THROW(pool.run(20, [](int task, int) { task % 7 == 6 ? fail("task {}", task) : void(); }), Error);
  std::atomic<int> sum = 0;
  pool.run(5, [&](int task, int) { sum += task; });
  EXPECT_EQ(sum, 10);
}

// A machine of 32 cores with two hardware threads each, numbered n and n + 32.
class MockMachine : public testing::Test {
 protected:
  MockMachine() {
    std::iota(cpus.begin(), cpus.end(), 0);
    for (const int cpu : cpus) {
      put("sys/devices/system/cpu/cpu" + std::to_string(cpu) + "/topology/thread_siblings_list",
          std::to_string(cpu % 32) + "," + std::to_string(cpu % 32 + 32));
    }
    put("proc/self/cgroup", "4:cpu,cpuacct:/job\n3:memory:/job\n0::/user/job");
    put("proc/meminfo", "MemTotal:  9000 kB\nMemAvailable:    8000 kB");
  }

  void put(const std::string& name, const std::string& line) const { scratch.write(name, line + '\n'); }

  Scratch scratch;
  std::filesystem::path root = scratch.path();
  std::vector<int> cpus = std::vector<int>(64);
};

TEST_F(MockMachine, HasAThreadForEachAllowedCore) {
  EXPECT_EQ(default_thread_count(cpus, root), 32);
  EXPECT_EQ(default_thread_count({0}, root), 1);
  EXPECT_EQ(default_thread_count({0, 1, 32}, root), 2);
}

TEST_F(MockMachine, HasNoMoreThreadsThanAnyQuotaAllows) {
  put("sys/fs/cgroup/user/job/cpu.max", "max 100000");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
  EXPECT_EQ(default_thread_count(cpus, root), 32);
  put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "600000");
  EXPECT_EQ(default_thread_count(cpus, root), 6);
  put("sys/fs/cgroup/user/cpu.max", "250000 100000");
  EXPECT_EQ(default_thread_count(cpus, root), 2);
  put("sys/fs/cgroup/cpu.max", "50000 100000");
  EXPECT_EQ(default_thread_count(cpus, root), 1);
}

TEST_F(MockMachine, HasNoMoreMemoryThanAnyLimitLeaves) {
  put("sys/fs/cgroup/user/job/memory.max", "max");
  EXPECT_EQ(available_memory(root), 8000 * 1024);
  put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "7000000");
  EXPECT_EQ(available_memory(root), 7000000);
  put("sys/fs/cgroup/user/memory.max", "5000000");
  put("sys/fs/cgroup/user/memory.stat", "anon 1000000\nfile 3000000");
  EXPECT_EQ(available_memory(root), 4000000);
}

TEST(Affinity, OfOneCpuGivesOneThread) {
  std::jthread([] {
    cpu_set_t only{};
    CPU_SET(allowed_cpus().back(), &only);
    ASSERT_EQ(sched_setaffinity(0, sizeof only, &only), 0);
    EXPECT_EQ(default_thread_count(), 1);
  }).join();
}

}  // namespace
}  // namespace hearth
