#include "base/process.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/environment.h"
#include "base/error.h"
#include "base/log.h"

namespace hearth {

void restrict_to_cpus(const std::vector<int>& cpus) {
  cpu_set_t set{};
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) fail("none of the CPUs that were named may be used here");
}

void set_niceness(int niceness) {
  if (setpriority(PRIO_PROCESS, 0, niceness) != 0) log_warning("cannot change the priority: {}", std::strerror(errno));
}

bool uses_colours(Colours wish, int descriptor) {
  if (wish != Colours::automatic) return wish == Colours::on;
  return isatty(descriptor) != 0 && first_variable({"NO_COLOR"}).empty() && first_variable({"TERM"}) != "dumb";
}

}  // namespace hearth
