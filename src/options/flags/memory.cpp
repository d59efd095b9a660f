#include "base/ascii.h"
#include "options/flags/table.h"
#include "options/pattern.h"

namespace hearth {
namespace {

using namespace flag_table;

constexpr int kMaxThreads = 4096;
constexpr int kMaxCpus = 1024;
constexpr V kHexDigits = "0123456789abcdef";

std::optional<int> to_gpu_layers(V text) {
  const int layers = text == "auto" ? -1 : text == "all" ? -2 : to_int(text, -2);
  if (layers == -1) return std::nullopt;
  return layers == -2 ? kAllLayers : layers;
}

void set_instruction_set(O& o, V name) {
  o.memory.instruction_set = name;
  for (char& c : o.memory.instruction_set) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
}

void set_load_mode(O& o, V mode) {
  to_choice(mode, "auto none mmap mlock mmap+mlock dio");
  o.direct_io = mode == "dio";
  o.memory.lock = mode.ends_with("mlock");
}

void set_split_mode(O& o, V mode) {
  o.load.split_mode = static_cast<SplitMode>(std::min(to_choice(mode, "none layer row tensor"), 2));
}

// All zeros leave the shares to the plan.
void set_shares(O& o, V list) {
  o.load.shares.clear();
  for (const std::string& text : split_list(list, ",/;")) {
    if (o.load.shares.emplace_back(to_float(text)) < 0) fail("a share cannot be {}", text);
  }
  if (std::ranges::count(o.load.shares, 0) == std::ssize(o.load.shares)) o.load.shares.clear();
}

// A rule ends after its device, so its expression may hold commas.
void append_tensor_rules(O& o, V rules) {
  while (rules != "none" && !trimmed(rules).empty()) {
    const size_t equals = rules.find('='), end = std::min(rules.find_first_of(",;", equals), rules.size());
    if (equals == V::npos) fail("'{}' is not a rule such as exps=CPU", rules);
    const std::string device = lower_case(trimmed(rules.substr(equals + 1, end - equals - 1)));
    const bool is_host = device == "cpu" || device == "cpu_repack" || device == "cuda_host";
    if (!is_host && !device.starts_with("cuda")) fail("'{}' is neither CPU nor a GPU such as CUDA0", device);
    o.load.tensor_rules.push_back({to_pattern(trimmed(rules.substr(0, equals))), !is_host});
    rules.remove_prefix(std::min(end + 1, rules.size()));
  }
}

void set_priority(O& o, V level) {
  constexpr std::optional<int> kNiceness[] = {5, std::nullopt, -5, -10, -20};
  o.memory.niceness = kNiceness[to_int(level, -1, 3) + 1];
}

std::vector<int> cpus_of_mask(V text) {
  std::string digits = lower_case(text);
  if (digits.starts_with("0x")) digits.erase(0, 2);
  if (digits.empty() || digits.size() > kMaxCpus / 4 || digits.find_first_not_of(kHexDigits) != V::npos) {
    fail("'{}' is not a mask such as 0xFF", text);
  }
  std::vector<int> cpus;
  for (size_t cpu = 0; cpu < 4 * digits.size(); ++cpu) {
    if ((kHexDigits.find(digits[digits.size() - 1 - cpu / 4]) >> cpu % 4 & 1) != 0)
      cpus.push_back(static_cast<int>(cpu));
  }
  return cpus;
}

// Either end may be left out.
std::vector<int> cpus_of_range(V text) {
  const size_t dash = text.find('-');
  if (dash == V::npos) fail("'{}' is not a range such as 0-7", text);
  const int first = dash == 0 ? 0 : to_int(text.substr(0, dash), 0, kMaxCpus - 1);
  const int last = text.ends_with('-') ? kMaxCpus - 1 : to_int(text.substr(dash + 1), first, kMaxCpus - 1);
  std::vector<int> cpus;
  for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
  return cpus;
}

// clang-format off
constexpr Flag kFlags[] = {
  {"-c --ctx-size", "N", "LLAMA_ARG_CTX_SIZE", kChatting,
   "Tokens of context; 0: the trained length (default: that length, or as much of it as fits)",
   [](O& o, V v) { o.load.context = to_int(v, 0, kMaxPositions); }},
  {"-c --ctx-size", "N", "LLAMA_ARG_CTX_SIZE", kPerplexity, "Tokens in a window (default: 512)",
   [](O& o, V v) { o.load.context = to_int(v, 4, kMaxPositions); }},
  {"-t --threads", "N", "LLAMA_ARG_THREADS", kLoading | kQuantize, "CPU threads (default: one for each physical core)",
   [](O& o, V v) { o.load.threads = std::max(to_int(v, -1, kMaxThreads), 0); }, {}, kSweeps},
  {"-tb --threads-batch", "N", "", kSized, "CPU threads for prompts (default: as -t)",
   [](O& o, V v) { o.load.prompt_threads = std::max(to_int(v, -1, kMaxThreads), 0); }},
  {"-ub --ubatch-size", "N", "LLAMA_ARG_UBATCH", kLoading, "Prompt tokens in a step (default: 512; 2048 on a GPU)",
   [](O& o, V v) { o.load.step_tokens = to_int(v, 1, kMaxPositions); }, {}, kSweeps},
  {"-b --batch-size", "N", "LLAMA_ARG_BATCH", kLoading, "An upper limit on -ub",
   [](O& o, V v) { o.batch_tokens = to_int(v, 1, kMaxPositions); }, {}, kSweeps},
  {"-ngl --gpu-layers --n-gpu-layers", "N|all|auto", "LLAMA_ARG_N_GPU_LAYERS", kLoading,
   "Put the head and the last N-1 layers on the GPU (default: auto, whatever fits)",
   [](O& o, V v) { o.load.gpu_layers = to_gpu_layers(v); }, {}, kSweeps},
  {"-cmoe --cpu-moe", "", "LLAMA_ARG_CPU_MOE", kLoading, "Keep all experts on the CPU",
   [](O& o, V v) { o.load.cpu_moe_layers = to_bool(v) ? kAllLayers : 0; }},
  {"-ncmoe --n-cpu-moe", "N", "LLAMA_ARG_N_CPU_MOE", kLoading, "Keep the experts of the first N layers on the CPU",
   [](O& o, V v) { o.load.cpu_moe_layers = to_int(v, 0); }, {}, kSweeps},
  {"-ot --override-tensor", "REGEX=DEVICE,...", "LLAMA_ARG_OVERRIDE_TENSOR", kLoading,
   "Run the operations whose weights match on the CPU or on a GPU, as in exps=CPU; bench joins rules with ;",
   append_tensor_rules, {}, kSweeps},
  {"-kvo --kv-offload !-nkvo !--no-kv-offload", "", "LLAMA_ARG_KV_OFFLOAD", kSized,
   "Keep each layer's cache on its device; without it, attention runs on the CPU (default: on)",
   [](O& o, V v) { o.load.cache_on_host = !to_bool(v); }},
  {"-nkvo --no-kv-offload", "[on|off]", "", kBench, "Keep the cache in RAM, and run attention on the CPU",
   [](O& o, V v) { o.load.cache_on_host = to_bool(v); }, {}, kSweeps},
  {"-nopo --no-op-offload !--op-offload", "[on|off]", "", kLoading,
   "Do not stream the CPU's weights through the GPU for long prompts",
   [](O& o, V v) { o.load.stream = !to_bool(v); }},
  {"-dev --device", "CUDA0,...|none", "LLAMA_ARG_DEVICE", kLoading, "The GPUs to choose from; CPU,CPU splits the CPU in their place (default: all)",
   [](O& o, V v) {
     o.load.devices = split_list(v == "none" ? "" : v, ",/");
     if (v == "auto") o.load.devices.reset();
   }, {}, kSweeps},
  {"-mg --main-gpu", "N", "LLAMA_ARG_MAIN_GPU", kLoading, "Which of them to use with -sm none, which it implies (default: the one with most room)",
   [](O& o, V v) { o.load.main_gpu = to_int(v, 0); }, {}, kSweeps},
  {"--list-devices", "", "", kLoading, "Print the GPUs and their memory", [](O& o, V) { o.errand = Errand::devices; }},
  {"-fit --fit", "[on|off]", "LLAMA_ARG_FIT", kLoading,
   "Fit an unset context and layer count to the free memory (default: on)",
   [](O& o, V v) { o.load.fit = to_bool(v); }},
  {"-fitt --fit-target", "MiB", "LLAMA_ARG_FIT_TARGET", kLoading, "Memory that fitting leaves free (default: 256)",
   [](O& o, V v) { o.load.fit_margin = static_cast<size_t>(to_int(v.substr(0, v.find_first_of(",/")), 0)) << 20; },
   {}, kSweeps},
  {"-fitc --fit-ctx", "N", "LLAMA_ARG_FIT_CTX", kLoading,
   "The context below which fitting moves layers to the CPU instead (default: 32768)",
   [](O& o, V v) { o.load.fit_context = to_int(v, 1, kMaxPositions); }},
  {"-dio --direct-io !-ndio !--no-direct-io", "[on|off]", "LLAMA_ARG_DIO", kLoading,
   "Read the weights past the page cache", [](O& o, V v) { o.direct_io = to_bool(v); }, {}, kSweeps},
  {"--mlock", "", "LLAMA_ARG_MLOCK", kLoading, "Keep the CPU's weights and cache out of swap",
   [](O& o, V v) { o.memory.lock = to_bool(v); }},
  {"-lm --load-mode", "auto|none|mmap|mlock|mmap+mlock|dio", "LLAMA_ARG_LOAD_MODE", kLoading,
   "dio is --direct-io, and mlock is --mlock; weights are read into memory whenever they fit", set_load_mode, {}, kSweeps},
  {"-sm --split-mode", "none|layer|row|tensor", "LLAMA_ARG_SPLIT_MODE", kLoading,
   "How several devices share a model; row is tensor (default: none if one holds everything, else the faster)",
   set_split_mode, {}, kSweeps},
  {"-ts --tensor-split", "N,N,...", "LLAMA_ARG_TENSOR_SPLIT", kLoading,
   "Each device's share, such as 3,1 (default: by their free memory)", set_shares, {}, kSweeps},
  {"-C --cpu-mask", "HEX", "", kLoading, "Run on these logical CPUs",
   [](O& o, V v) { o.memory.cpus = cpus_of_mask(v); }, {}, kSweeps},
  {"-Cr --cpu-range", "FIRST-LAST", "", kSized, "Run on this range of logical CPUs",
   [](O& o, V v) { o.memory.cpus = cpus_of_range(v); }},
  {"--numa", "distribute|isolate|numactl", "LLAMA_ARG_NUMA", kLoading,
   "Spread memory over all NUMA nodes, stay on the node of the start, or leave both to numactl (default)",
   [](O& o, V v) { o.memory.numa = static_cast<Numa>(to_choice(v, "distribute isolate numactl")); }},
  {"--instruction-set", "NAME", "HEARTH_INSTRUCTION_SET", kLoading,
   "Hold the CPU kernels to AVX2, AVX_VNNI, AVX3_DL, SSE2 or NEON_DOT (default: the best that the CPU has)",
   set_instruction_set},
  {"--prio", "N", "", kLoading, "The process's priority, from -1 (low) to 3 (highest); 0 leaves it", set_priority},
  {"-mmp --mmap !--no-mmap", "[on|off]", "LLAMA_ARG_MMAP", kLoading,
   "weights are read into memory whenever they fit", nullptr, "off"},
  {"-Cb --cpu-mask-batch -Crb --cpu-range-batch --cpu-strict-batch --prio-batch --poll-batch", "VALUE", "", kSized,
   "prompts run on the same CPUs as generation, at its priority", nullptr},
  {"--cpu-strict", "0|1", "", kLoading, "threads may move among the allowed CPUs", nullptr, "0"},
  {"--poll", "N", "", kLoading, "threads choose how long to spin", nullptr, "50"},
  {"--warmup !--no-warmup", "", "", kSized, "there is no warm-up", nullptr, "off"},
  {"--repack !-nr !--no-repack", "", "LLAMA_ARG_REPACK", kSized, "weights are always repacked", nullptr, "on"},
  {"--no-host", "[on|off]", "LLAMA_ARG_NO_HOST", kLoading, "the CPU's weights are never in pinned memory", nullptr, "on off"},
  {"-rpc --rpc", "SERVERS", "LLAMA_ARG_RPC", kLoading, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> memory_flags() { return kFlags; }

}  // namespace hearth
