#pragma once

#include <string>
#include <vector>

#include "cli/statistics.h"
#include "device/cpu/cpu_device.h"
#include "options/options.h"

namespace hearth {

struct BenchRow {
  const Options* settings = nullptr;
  std::string model_file, model_type;
  size_t model_bytes = 0;
  int64_t parameters = 0;
  std::string gpu;       // empty: the CPU alone
  CpuCeilings ceilings;  // zero where they were not measured
  int step_tokens = 0;
  size_t host_bytes = 0, gpu_bytes = 0;  // that the plan takes for this depth
  BenchTest test;
  int depth = 0;
  double bytes = 0, operations = 0;  // of one repetition: read to generate, and computed for the prompt
  std::vector<double> seconds;       // of each repetition
  std::string misfit;                // why there are none

  double rate(double time) const { return (test.prompt + test.generated) / time; }
  Moments rates() const;
  std::string speed() const;  // "21.37 ± 0.04", or "does not fit"
};

// "pp512", "tg128 @ d4096"
std::string test_name(BenchTest test, int depth);

// A setting that tells rows apart, under llama-bench's title.
struct SettingColumn {
  std::string title;
  std::function<std::string(const Options&)> value;
};

// Those in which a variant is not the default; and always the layers on the GPU, or without one the threads.
std::vector<SettingColumn> columns_for(const std::vector<Options>& variants, bool has_gpu);

std::string setting_of(const Options& options, std::string_view title);

}  // namespace hearth
