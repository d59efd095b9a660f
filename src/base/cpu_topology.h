#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

// What this process may use of the machine. `root` stands for "/", below which /proc and /sys are read.
namespace hearth {

// The logical CPUs in this thread's affinity mask.
std::vector<int> allowed_cpus();

// One thread for each physical core among `cpus`, but no more than the cgroups' quota of whole CPUs.
int default_thread_count(const std::vector<int>& cpus = allowed_cpus(), const std::filesystem::path& root = "/");

// Bytes that can be allocated without swapping or passing a cgroup's limit.
size_t available_memory(const std::filesystem::path& root = "/");

// The maker's name for the processor, or "CPU".
std::string cpu_name(const std::filesystem::path& root = "/");

}  // namespace hearth
