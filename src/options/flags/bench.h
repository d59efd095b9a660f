#pragma once

#include <cstdint>
#include <vector>

namespace hearth {

enum class BenchFormat : uint8_t { md, csv, json, jsonl };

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
  BenchFormat format = BenchFormat::md;
};

}  // namespace hearth
