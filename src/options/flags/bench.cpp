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

BenchFormat to_format(V text) { return static_cast<BenchFormat>(to_choice(text, "md csv json jsonl sql")); }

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
  {"-embd --embeddings", "[on|off]", "", kBench, "End before the head, as for embeddings",
   [](O& o, V v) { o.load.embeddings = to_bool(v); }, {}, kSweeps},
  {"--delay", "SECONDS", "", kBench, "Rest before each test (default: 0)", [](O& o, V v) { o.bench.delay_seconds = to_int(v, 0); }},
  {"-o --output", "md|csv|json|jsonl|sql", "", kBench, "The format (default: md)", [](O& o, V v) { o.bench.format = to_format(v); }},
  {"-oe --output-err", "md|csv|json|jsonl|sql|none", "", kBench, "Print the rows on standard error too, in this format",
   [](O& o, V v) { o.bench.error_format = v == "none" ? std::nullopt : std::optional(to_format(v)); }},
  {"--report", "FILE", "", kBench, "Also write a web page with charts of speed against depth and memory",
   [](O& o, V v) { o.bench.report_file = v; }},
  {"--no-warmup", "", "", kBench, "Skip the untimed first run", [](O& o, V) { o.bench.warm_up = false; }},
  {"--no-ceilings", "", "", kBench, "Do not measure the CPU's bandwidth and integer peak",
   [](O& o, V) { o.bench.ceilings = false; }},
  {"--progress", "", "", kBench, "Log each test as it starts", [](O& o, V) { o.bench.progress = true; }},
};
// clang-format on

}  // namespace

std::span<const Flag> bench_flags() { return kFlags; }

}  // namespace hearth
