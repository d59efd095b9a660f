#include "base/process.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "base/cpu_topology.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"

namespace hearth {

void restrict_to_cpus(const std::vector<int>& cpus) {
  cpu_set_t set{};
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) fail("none of the CPUs that were named may be used here");
}

std::vector<int> cpus_of_this_node() {
  unsigned node = 0;
  syscall(SYS_getcpu, nullptr, &node, nullptr);
  const std::filesystem::path folder = "/sys/devices/system/node/node" + std::to_string(node);
  std::vector<int> cpus = allowed_cpus();
  if (!std::filesystem::exists(folder)) return cpus;  // a kernel without NUMA
  std::erase_if(cpus, [&](int cpu) { return !std::filesystem::exists(folder / ("cpu" + std::to_string(cpu))); });
  return cpus;
}

void interleave_memory() {
  constexpr size_t kMostNodes = 1024;
  std::array<uint64_t, kMostNodes / 64> nodes{};
  if (syscall(SYS_get_mempolicy, nullptr, nodes.data(), kMostNodes, nullptr, MPOL_F_MEMS_ALLOWED) != 0 ||
      syscall(SYS_set_mempolicy, MPOL_INTERLEAVE, nodes.data(), kMostNodes) != 0) {
    log_warning("cannot spread memory over the NUMA nodes: {}", std::strerror(errno));
  }
}

void set_niceness(int niceness) {
  if (setpriority(PRIO_PROCESS, 0, niceness) != 0) log_warning("cannot change the priority: {}", std::strerror(errno));
}

bool uses_colours(Colours wish, int descriptor) {
  if (wish != Colours::automatic) return wish == Colours::on;
  return isatty(descriptor) != 0 && first_variable({"NO_COLOR"}).empty() && first_variable({"TERM"}) != "dumb";
}

}  // namespace hearth
