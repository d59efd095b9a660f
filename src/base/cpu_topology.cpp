#include "base/cpu_topology.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <optional>
#include <set>
#include <sstream>

namespace hearth {
namespace {

namespace fs = std::filesystem;

// The rest of the first line that starts with `key`.
std::string line_after(const fs::path& file, std::string_view key = "") {
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);) {
    if (line.starts_with(key)) return line.substr(key.size());
  }
  return "";
}

// Nothing for "max", -1 or a missing file, which all mean no limit.
std::optional<int64_t> number_after(const fs::path& file, std::string_view key = "") {
  int64_t number = 0;
  if (std::istringstream(line_after(file, key)) >> number && number >= 0) return number;
  return std::nullopt;
}

// The folders of this process's cgroup and its ancestors, in version 2 and under a controller of version 1.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream in(root / "proc/self/cgroup");
  for (std::string id, names, group;
       std::getline(in, id, ':') && std::getline(in, names, ':') && std::getline(in, group);) {
    if (!names.empty() && ("," + names + ",").find("," + controller + ",") == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / names);
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

std::optional<int64_t> whole_cpus_of_quota(const fs::path& folder) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::istringstream(line_after(folder / "cpu.max")) >> quota >> period)) {
    quota = number_after(folder / "cpu.cfs_quota_us").value_or(0);
    period = number_after(folder / "cpu.cfs_period_us").value_or(0);
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return quota / period;
}

}  // namespace

std::vector<int> allowed_cpus() {
  std::vector<cpu_set_t> mask(8);  // 8192 CPUs, the most that Linux supports
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  sched_getaffinity(0, bytes, mask.data());
  std::vector<int> cpus;
  for (size_t cpu = 0; cpu < bytes * 8; ++cpu) {
    if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

int default_thread_count(const std::vector<int>& cpus, const fs::path& root) {
  std::set<std::string> cores;
  for (const int cpu : cpus) {
    const std::string name = "cpu" + std::to_string(cpu);
    const std::string siblings = line_after(root / "sys/devices/system/cpu" / name / "topology/thread_siblings_list");
    cores.insert(siblings.empty() ? name : siblings);
  }
  auto threads = static_cast<int64_t>(cores.size());
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    threads = std::min(threads, whole_cpus_of_quota(folder).value_or(threads));
  }
  return std::max(static_cast<int>(threads), 1);
}

size_t available_memory(const fs::path& root) {
  constexpr int64_t kUnknownKib = std::numeric_limits<int64_t>::max() / 1024;
  int64_t bytes = number_after(root / "proc/meminfo", "MemAvailable:").value_or(kUnknownKib) * 1024;
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    // Cached files give way, so only anonymous memory counts as used.
    for (const auto& [limit_file, used_key] :
         {std::pair{"memory.max", "anon "}, {"memory.limit_in_bytes", "total_rss "}}) {
      if (const auto limit = number_after(folder / limit_file)) {
        bytes = std::min(bytes, *limit - number_after(folder / "memory.stat", used_key).value_or(0));
      }
    }
  }
  return std::max<int64_t>(bytes, 0);
}

std::string cpu_name(const fs::path& root) {
  const std::string name = line_after(root / "proc/cpuinfo", "model name\t: ");
  return name.empty() ? "CPU" : name;
}

}  // namespace hearth
