#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace hearth {

enum class BenchFormat : uint8_t { md, csv, json, jsonl, sql };

struct BenchTest {
  int prompt = 0;
  int generated = 0;
};

struct BenchOptions {
  std::vector<int> prompts, generations, depths;  // empty: 512, 128 and 0
  std::vector<BenchTest> combined;
  int repetitions = 5;
  bool warm_up = true;
  bool ceilings = true;
  bool progress = false;
  int delay_seconds = 0;
  BenchFormat format = BenchFormat::md;
  std::optional<BenchFormat> error_format;  // of a copy on standard error
  std::string report_file;
};

}  // namespace hearth
