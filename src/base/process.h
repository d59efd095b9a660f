#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

// Settings of the whole process, made before it starts any thread.
namespace hearth {

// Keeps this thread, and those that it starts, on these logical CPUs.
void restrict_to_cpus(const std::vector<int>& cpus);

// Those of the allowed CPUs that share a NUMA node with the one that this thread is on.
std::vector<int> cpus_of_this_node();

// New pages come from each NUMA node in turn. Warns if the system does not allow it.
void interleave_memory();

// Warns if the system does not allow it.
void set_niceness(int niceness);

// Whether Pages made from now on are kept out of swap, as far as the system allows.
void lock_new_pages(bool lock);

struct LogStyle {
  std::filesystem::path file;  // gets a copy of each line, at its end
  bool colours = false;        // on standard error
  bool timestamps = false;     // since the start
};

void set_log_style(const LogStyle& style);

enum class Colours : uint8_t { off, on, automatic };

// Automatic: on a terminal, unless NO_COLOR is set or TERM is dumb.
bool uses_colours(Colours wish, int descriptor);

}  // namespace hearth
