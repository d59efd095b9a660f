#pragma once

#include <string>
#include <vector>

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
  BenchTest test;
  int depth = 0;
  double bytes = 0, operations = 0;  // of one repetition: read to generate, and computed for the prompt
  std::vector<double> seconds;       // of each repetition
};

// "pp512", "tg128 @ d4096"
std::string test_name(BenchTest test, int depth);

// Prints rows on standard output as they come, in llama-bench's formats with Hearth's own fields last.
class BenchReport {
 public:
  // `variants` are the settings that rows will have; the table has a column for each that is not the default.
  BenchReport(BenchFormat format, const std::vector<Options>& variants, bool has_gpu);

  void add(const BenchRow& row);
  void finish() const;

 private:
  void add_to_table(const BenchRow& row) const;

  BenchFormat format_;
  std::vector<size_t> settings_shown_;
  int rows_ = 0;
};

}  // namespace hearth
