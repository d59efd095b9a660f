#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

constexpr int kMaxThreads = 4096;

std::optional<int> to_gpu_layers(V text) {
  const int layers = text == "auto" ? -1 : text == "all" ? -2 : to_int(text, -2);
  if (layers == -1) return std::nullopt;
  return layers == -2 ? kAllLayers : layers;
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
  {"-nopo --no-op-offload !--op-offload", "[on|off]", "", kLoading,
   "Do not stream the CPU's weights through the GPU for long prompts",
   [](O& o, V v) { o.load.stream = !to_bool(v); }},
  {"-dev --device", "CUDA0,...|none", "LLAMA_ARG_DEVICE", kLoading, "The GPUs to choose from (default: all)",
   [](O& o, V v) {
     o.load.devices = split_list(v == "none" ? "" : v, ",/");
     if (v == "auto") o.load.devices.reset();
   }, {}, kSweeps},
  {"-mg --main-gpu", "N", "LLAMA_ARG_MAIN_GPU", kLoading, "Which of them to use (default: the one with most room)",
   [](O& o, V v) { o.load.main_gpu = to_int(v, 0); }, {}, kSweeps},
  {"--list-devices", "", "", kLoading, "Print the GPUs and their memory", [](O& o, V) { o.list_devices = true; }},
  {"-fit --fit", "[on|off]", "LLAMA_ARG_FIT", kLoading,
   "Fit an unset context and layer count to the free memory (default: on)",
   [](O& o, V v) { o.load.fit = to_bool(v); }},
  {"-fitt --fit-target", "MiB", "LLAMA_ARG_FIT_TARGET", kLoading, "Memory that fitting leaves free (default: 256)",
   [](O& o, V v) { o.load.fit_margin = static_cast<size_t>(to_int(v.substr(0, v.find_first_of(",/")), 0)) << 20; }},
  {"-fitc --fit-ctx", "N", "LLAMA_ARG_FIT_CTX", kLoading,
   "The context below which fitting moves layers to the CPU instead (default: 32768)",
   [](O& o, V v) { o.load.fit_context = to_int(v, 1, kMaxPositions); }},
  {"-dio --direct-io !-ndio !--no-direct-io", "[on|off]", "LLAMA_ARG_DIO", kLoading,
   "Read the weights past the page cache", [](O& o, V v) { o.direct_io = to_bool(v); }, {}, kSweeps},
  {"-lm --load-mode", "MODE", "LLAMA_ARG_LOAD_MODE", kLoading, "dio is --direct-io; the other modes change nothing",
   [](O& o, V v) { o.direct_io = to_choice(v, "dio auto none mmap mlock mmap+mlock") == 0; }, {}, kSweeps},
  {"-mmp --mmap !--no-mmap", "[on|off]", "LLAMA_ARG_MMAP", kLoading,
   "weights are read into memory whenever they fit", nullptr, "off 0"},
  {"--mlock", "", "LLAMA_ARG_MLOCK", kLoading, "memory is not locked", nullptr, "off"},
  {"-tb --threads-batch", "N", "", kSized, "-t sets the threads for prompts too", nullptr, "-1"},
  {"--numa", "MODE", "LLAMA_ARG_NUMA", kLoading, "threads follow the process's CPU affinity", nullptr},
  {"--prio", "N", "", kLoading, "the priority is left as it is", nullptr, "0"},
  {"--poll", "N", "", kLoading, "threads choose how long to spin", nullptr},
  {"--warmup !--no-warmup", "", "", kSized, "there is no warm-up", nullptr, "off"},
  {"-sm --split-mode", "MODE", "LLAMA_ARG_SPLIT_MODE", kLoading, "", nullptr, "none layer"},
  {"-ts --tensor-split", "SHARES", "LLAMA_ARG_TENSOR_SPLIT", kLoading, "", nullptr},
  {"-ot --override-tensor", "RULES", "LLAMA_ARG_OVERRIDE_TENSOR", kLoading, "", nullptr},
  {"-nkvo --no-kv-offload", "[on|off]", "", kLoading, "", nullptr, "off"},
};
// clang-format on

}  // namespace

std::span<const Flag> memory_flags() { return kFlags; }

}  // namespace hearth
