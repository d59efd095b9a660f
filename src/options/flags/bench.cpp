#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

void append_counts(std::vector<int>& counts, V list) {
  for (const std::string& count : expand_list(list)) counts.push_back(to_int(count, 0, kMaxPositions));
}

BenchTest to_bench_test(V text) {
  const std::vector<std::string> parts = split_list(text);
  if (parts.size() != 2) fail("'{}' is not two counts such as 512,128", text);
  return {to_int(parts[0], 0, kMaxPositions), to_int(parts[1], 0, kMaxPositions)};
}

// clang-format off
constexpr Flag kFlags[] = {
  {"-p --n-prompt", "N,...", "", kBench, "Prompt lengths; 0: no such test (default: 512)",
   [](O& o, V v) { append_counts(o.bench.prompts, v); }},
  {"-n --n-gen", "N,...", "", kBench, "Tokens to generate; 0: no such test (default: 128)",
   [](O& o, V v) { append_counts(o.bench.generations, v); }},
  {"-pg", "N,N", "", kBench, "A prompt and generation timed as one; may be repeated",
   [](O& o, V v) { o.bench.combined.push_back(to_bench_test(v)); }},
  {"-d --n-depth", "N,...", "", kBench, "Tokens already in the cache (default: 0)",
   [](O& o, V v) { append_counts(o.bench.depths, v); }},
  {"-r --repetitions", "N", "", kBench, "Times to run each test (default: 5)",
   [](O& o, V v) { o.bench.repetitions = to_int(v, 1); }},
  {"-o --output", "md|csv|json|jsonl", "", kBench, "The format (default: md)",
   [](O& o, V v) { o.bench.format = static_cast<BenchFormat>(to_choice(v, "md csv json jsonl")); }},
  {"--no-warmup", "", "", kBench, "Skip the untimed first run", [](O& o, V) { o.bench.warm_up = false; }},
  {"--no-ceilings", "", "", kBench, "Do not measure the CPU's bandwidth and integer peak",
   [](O& o, V) { o.bench.ceilings = false; }},
  {"--progress", "", "", kBench, "each row is printed as it ends", nullptr, "on"},
};
// clang-format on

}  // namespace

std::span<const Flag> bench_flags() { return kFlags; }

}  // namespace hearth
