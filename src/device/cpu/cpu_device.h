#pragma once

#include <string>
#include <vector>

#include "device/device.h"

namespace hearth {

struct CpuOptions {
  int threads = 0;              // 0: default_thread_count()
  size_t memory = 0;            // bytes of RAM that a loaded program may count on; 0: available_memory()
  std::string instruction_set;  // one of cpu_instruction_sets(); empty: the best
  int prompt_threads = 0;       // for steps that hold a piece of a prompt; 0: `threads`
};

// Those that both this build and this processor have, best first.
std::vector<std::string> cpu_instruction_sets();
// From now on, this one counts as the best. Empty: the true best again.
void hold_to_instruction_set(const std::string& name);

// What it loads shares its threads and may outlive it.
std::unique_ptr<Device> make_cpu_device(const CpuOptions& options = {});
inline std::unique_ptr<Device> make_cpu_device(int threads) { return make_cpu_device(CpuOptions{.threads = threads}); }

struct CpuCeilings {
  double read_bytes_per_second = 0;
  double int8_ops_per_second = 0;  // a multiplication and an addition count as two
};

// Takes about a second, and 1 GiB of RAM if that is free.
CpuCeilings measure_cpu_ceilings(const CpuOptions& options = {});

}  // namespace hearth
