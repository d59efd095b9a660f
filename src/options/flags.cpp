#include "options/flags.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "options/values.h"

namespace hearth {
namespace {

using O = Options;
using V = std::string_view;

constexpr int kChatting = kRun | kServe;
constexpr int kSized = kChatting | kPerplexity;  // bench works out its own context, and reads no LLAMA_ARG_ variable
constexpr int kLoading = kSized | kBench;
constexpr int kAny = kLoading | kQuantize | kShow;
constexpr int kMaxPositions = 1 << 24;
constexpr int kMaxThreads = 4096;
constexpr bool kSweeps = true;

template <class T>
void append(std::vector<T>& to, const std::vector<T>& more) {
  to.insert(to.end(), more.begin(), more.end());
}

void append_counts(std::vector<int>& counts, V list) {
  for (const std::string& count : expand_list(list)) counts.push_back(to_int(count, 0, kMaxPositions));
}

void append_models(O& o, V list, bool from_hub) {
  for (const std::string& name : split_list(list)) o.models.push_back({name, from_hub});
}

std::optional<int> to_gpu_layers(V text) {
  const int layers = text == "auto" ? -1 : text == "all" ? -2 : to_int(text, -2);
  if (layers == -1) return std::nullopt;
  return layers == -2 ? kAllLayers : layers;
}

BenchTest to_bench_test(V text) {
  const std::vector<std::string> parts = split_list(text);
  if (parts.size() != 2) fail("'{}' is not two counts such as 512,128", text);
  return {to_int(parts[0], 0, kMaxPositions), to_int(parts[1], 0, kMaxPositions)};
}

// Editors end a file with a newline that its writer did not mean.
std::string read_prompt_file(V path) {
  std::string text = read_text_file(std::string(path));
  if (trimmed(text).empty()) fail("{} is empty", path);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::string checked_template(std::string source) {
  if (source.find("{{") == source.npos && source.find("{%") == source.npos) {
    fail("this is not a Jinja template, and Hearth knows no templates by name");
  }
  return source;
}

// An empty list would leave the server open.
void append_keys(O& o, std::vector<std::string> keys) {
  if (keys.empty()) fail("there is no key in it");
  append(o.serve.api_keys, keys);
}

std::vector<std::string> read_key_file(V path) {
  std::vector<std::string> keys = split_list(read_text_file(std::string(path)), "\n\r");
  std::erase_if(keys, [](const std::string& line) { return line.starts_with('#'); });
  return keys;
}

// clang-format off
constexpr Flag kFlags[] = {
  {"-h --help --usage", "", "", kAny, "Print this help", [](O& o, V) { o.help = true; }},

  // The model
  {"-m --model", "PATH", "LLAMA_ARG_MODEL", kAny & ~kBench,
   "A GGUF file, a safetensors folder, or random:NAME[:TYPE] for random weights in a published shape",
   [](O& o, V v) { o.models.push_back({std::string(v)}); }},
  {"-m --model", "PATH,...", "", kBench, "GGUF files, safetensors folders, or random:NAME[:TYPE]",
   [](O& o, V v) { append_models(o, v, false); }},
  {"-hf -hfr --hf-repo", "OWNER/REPO[:TAG]", "LLAMA_ARG_HF_REPO", kAny,
   "A Hugging Face repository, downloaded once; the tag names a quantisation (default: Q4_K_M)",
   [](O& o, V v) { append_models(o, v, true); }},
  {"-hff --hf-file", "FILE", "LLAMA_ARG_HF_FILE", kAny, "The file in that repository, in place of a tag",
   [](O& o, V v) { o.hub.file = v; }},
  {"-hft --hf-token", "TOKEN", "", kAny, "For a private or gated repository (default: HF_TOKEN, or the saved login)",
   [](O& o, V v) { o.hub.token = v; }},
  {"--offline", "", "LLAMA_ARG_OFFLINE", kAny, "Use only what is already downloaded",
   [](O& o, V v) { o.hub.offline = to_bool(v); }},

  // Memory and devices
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

  // Answers
  {"-n --predict --n-predict", "N", "LLAMA_ARG_N_PREDICT", kChatting,
   "The most tokens in an answer (default: -1, until the context is full)",
   [](O& o, V v) { o.max_tokens = std::max(to_int(v, -2), -1); }},
  {"--temp --temperature", "X", "LLAMA_ARG_TEMPERATURE", kChatting, "0 is greedy (default: the model's, or 0.8)",
   [](O& o, V v) { o.sampling.temperature = to_float(v); }},
  {"--top-k", "N", "LLAMA_ARG_TOP_K", kChatting, "0 is off (default: the model's, or 40)",
   [](O& o, V v) { o.sampling.top_k = to_int(v, -1); }},
  {"--top-p", "X", "LLAMA_ARG_TOP_P", kChatting, "1 is off (default: the model's, or 0.95)",
   [](O& o, V v) { o.sampling.top_p = to_float(v); }},
  {"--min-p", "X", "LLAMA_ARG_MIN_P", kChatting, "0 is off (default: the model's, or 0.05)",
   [](O& o, V v) { o.sampling.min_p = to_float(v); }},
  {"--repeat-penalty", "X", "LLAMA_ARG_REPEAT_PENALTY", kChatting, "1 is off (default: the model's, or 1)",
   [](O& o, V v) { o.sampling.repeat_penalty = to_float(v); }},
  {"--presence-penalty", "X", "LLAMA_ARG_PRESENCE_PENALTY", kChatting, "0 is off (the default)",
   [](O& o, V v) { o.sampling.presence_penalty = to_float(v); }},
  {"--frequency-penalty", "X", "LLAMA_ARG_FREQUENCY_PENALTY", kChatting, "0 is off (the default)",
   [](O& o, V v) { o.sampling.frequency_penalty = to_float(v); }},
  {"--repeat-last-n", "N", "", kChatting, "Tokens that the penalties look back over; -1: all (default: the model's, or 64)",
   [](O& o, V v) { o.sampling.repeat_last_n = to_int(v, -1); }},
  {"-s --seed", "N", "", kChatting, "The same seed gives the same text (default: -1, a new one each time)",
   [](O& o, V v) { o.sampling.seed = to_int64(v, -1, std::numeric_limits<int64_t>::max()); }},
  {"--chat-template", "JINJA", "LLAMA_ARG_CHAT_TEMPLATE", kChatting, "Replaces the model's template",
   [](O& o, V v) { o.chat_template.source = checked_template(std::string(v)); }},
  {"--chat-template-file", "FILE", "LLAMA_ARG_CHAT_TEMPLATE_FILE", kChatting, "Likewise, from a file",
   [](O& o, V v) { o.chat_template.source = checked_template(read_text_file(std::string(v))); }},
  {"--chat-template-kwargs", "JSON", "LLAMA_ARG_CHAT_TEMPLATE_KWARGS", kChatting, "Variables for the template",
   [](O& o, V v) { o.chat_template.variables = v; }},
  {"-rea --reasoning", "[on|off|auto]", "LLAMA_ARG_REASONING", kChatting, "Sets the template's enable_thinking",
   [](O& o, V v) { o.chat_template.thinking = v == "auto" ? std::nullopt : std::optional(to_bool(v)); }},

  // hearth run
  {"-p --prompt", "TEXT", "", kRun, "The first message; escapes such as \\n are expanded",
   [](O& o, V v) { o.run.prompt = unescape(v); }},
  {"-f --file", "FILE", "", kRun, "Likewise, from a file", [](O& o, V v) { o.run.prompt = read_prompt_file(v); }},
  {"-sys --system-prompt", "TEXT", "", kRun, "The system message", [](O& o, V v) { o.run.system_prompt = unescape(v); }},
  {"-sysf --system-prompt-file", "FILE", "", kRun, "Likewise, from a file",
   [](O& o, V v) { o.run.system_prompt = read_prompt_file(v); }},
  {"-st --single-turn", "", "", kRun, "Exit after one answer", [](O& o, V) { o.run.single_turn = true; }},
  {"-cnv --conversation !-no-cnv !--no-conversation", "", "", kRun,
   "Without it, continue the prompt as plain text and exit (default: on)",
   [](O& o, V v) { o.run.conversation = to_bool(v); }},
  {"--display-prompt !--no-display-prompt", "", "", kRun, "Print a plain-text prompt before its continuation (default: on)",
   [](O& o, V v) { o.run.display_prompt = to_bool(v); }},
  {"-r --reverse-prompt", "TEXT", "", kRun, "End an answer before this text; may be repeated",
   [](O& o, V v) { o.run.stop.push_back(unescape(v)); }},
  {"-l --logit-bias", "TOKEN+X", "", kRun, "Add X to a token's logit, or ban it with TOKEN-inf; may be repeated",
   [](O& o, V v) { o.run.biases.push_back(to_logit_bias(v)); }},
  {"--ignore-eos", "", "", kRun, "Never end an answer early", [](O& o, V) { o.run.ignore_eos = true; }},

  // hearth serve
  {"--host", "ADDRESS", "LLAMA_ARG_HOST", kServe, "Where to listen (default: 127.0.0.1)",
   [](O& o, V v) { o.serve.host = v; }},
  {"--port", "N", "LLAMA_ARG_PORT", kServe, "0: any free one (default: 8080)",
   [](O& o, V v) { o.serve.port = to_int(v, 0, 65535); }},
  {"-a --alias", "NAME", "LLAMA_ARG_ALIAS", kServe, "The model's name in the API (default: as given to -m or -hf)",
   [](O& o, V v) { o.serve.alias = v.substr(0, v.find(',')); }},
  {"--api-key", "KEY,...", "LLAMA_API_KEY", kServe, "Keys, of which a request needs one",
   [](O& o, V v) { append_keys(o, split_list(v)); }},
  {"--api-key-file", "FILE", "LLAMA_ARG_API_KEY_FILE", kServe, "Likewise, one on each line",
   [](O& o, V v) { append_keys(o, read_key_file(v)); }},
  {"--cors-origins", "ORIGIN,...", "LLAMA_ARG_CORS_ORIGINS", kServe, "Web pages that may call it, beside local ones",
   [](O& o, V v) { o.serve.cors_origins = split_list(v); }},

  // hearth bench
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

  // hearth perplexity
  {"-f --file", "FILE", "", kPerplexity, "The text to score", [](O& o, V v) { o.perplexity.text_file = v; }},
  {"--chunks", "N", "", kPerplexity, "The most windows to score (default: -1, all)",
   [](O& o, V v) { o.perplexity.chunks = to_int(v, -1); }},
  {"--kl-divergence-base --save-all-logits", "FILE", "", kPerplexity, "Save the tokens and logits in llama.cpp's format",
   [](O& o, V v) { o.perplexity.base_file = v; }},
  {"--kl-divergence", "", "", kPerplexity, "Read that file instead, and compare with it",
   [](O& o, V) { o.perplexity.compare = true; }},

  // hearth quantize
  {"--allow-requantize", "", "", kQuantize, "Accept weights that are already quantised",
   [](O& o, V) { o.quantize.requantize = true; }},
  {"--pure", "", "", kQuantize, "Give every matrix the same format", [](O& o, V) { o.quantize.pure = true; }},
  {"--output-tensor-type", "FORMAT", "", kQuantize, "The format of the head", [](O& o, V v) { o.quantize.head_type = v; }},
  {"--token-embedding-type", "FORMAT", "", kQuantize, "The format of the embedding",
   [](O& o, V v) { o.quantize.embedding_type = v; }},
  {"--dry-run", "", "", kQuantize, "Print the size and write nothing", [](O& o, V) { o.quantize.dry_run = true; }},
  {"--imatrix --tensor-type --tensor-type-file --prune-layers --override-kv", "VALUE", "", kQuantize, "", nullptr},
  {"--keep-split --leave-output-tensor", "", "", kQuantize, "", nullptr},

  {"-v --verbose --log-verbose", "", "", kAny, "Log more", [](O& o, V) { o.log_level = LogLevel::debug; }},
  {"--log-disable", "", "", kAny, "Log only errors", [](O& o, V) { o.log_level = LogLevel::error; }},

  // Flags of llama.cpp that change no result here
  {"-mmp --mmap !--no-mmap", "[on|off]", "LLAMA_ARG_MMAP", kLoading,
   "weights are read into memory whenever they fit", nullptr, "off 0"},
  {"--mlock", "", "LLAMA_ARG_MLOCK", kLoading, "memory is not locked", nullptr, "off"},
  {"-fa --flash-attn", "[on|off|auto]", "LLAMA_ARG_FLASH_ATTN", kLoading, "attention is always tiled", nullptr, "on auto"},
  {"-tb --threads-batch", "N", "", kSized, "-t sets the threads for prompts too", nullptr, "-1"},
  {"--numa", "MODE", "LLAMA_ARG_NUMA", kLoading, "threads follow the process's CPU affinity", nullptr},
  {"--prio", "N", "", kLoading, "the priority is left as it is", nullptr, "0"},
  {"--poll", "N", "", kLoading, "threads choose how long to spin", nullptr},
  {"--progress", "", "", kBench, "each row is printed as it ends", nullptr, "on"},
  {"--warmup !--no-warmup", "", "", kSized, "there is no warm-up", nullptr, "off"},
  {"-lv --verbosity --log-verbosity", "N", "LLAMA_LOG_VERBOSITY", kSized, "-v and --log-disable choose what is logged", nullptr},
  {"-co --color", "[on|off|auto]", "", kRun, "output is plain", nullptr, "off auto"},
  {"--simple-io", "", "", kRun, "output is plain", nullptr, "on"},
  {"--mmproj-auto !--no-mmproj !--no-mmproj-auto", "", "LLAMA_ARG_MMPROJ_AUTO", kChatting, "images are not read", nullptr, "off"},
  {"-np --parallel", "N", "LLAMA_ARG_N_PARALLEL", kSized, "requests are answered one at a time, each with the whole context", nullptr, "1 -1"},
  {"-kvu --kv-unified !-no-kvu !--no-kv-unified", "", "LLAMA_ARG_KV_UNIFIED", kServe, "there is one cache", nullptr, "on"},
  {"-cb --cont-batching !-nocb !--no-cont-batching", "", "LLAMA_ARG_CONT_BATCHING", kServe, "requests are answered one at a time", nullptr, "off"},
  {"-cram --cache-ram", "MiB", "LLAMA_ARG_CACHE_RAM", kChatting, "only the last request stays cached", nullptr, "0"},
  {"-ctxcp --ctx-checkpoints --swa-checkpoints", "N", "LLAMA_ARG_CTX_CHECKPOINTS", kChatting, "the memory plan sets the checkpoints", nullptr},
  {"--swa-full", "", "LLAMA_ARG_SWA_FULL", kChatting, "sliding windows hold only their window", nullptr, "off"},
  {"--cache-reuse", "N", "LLAMA_ARG_CACHE_REUSE", kServe, "only a shared prefix is reused", nullptr, "0"},
  {"--cache-prompt !--no-cache-prompt", "", "LLAMA_ARG_CACHE_PROMPT", kServe, "a cached prompt gives the same text as a cold one", nullptr, "on"},
  {"--spec-type", "TYPE", "LLAMA_ARG_SPEC_TYPE", kChatting, "nothing is drafted", nullptr, "none"},
  {"--spec-draft-n-max --draft --draft-n --draft-max", "N", "LLAMA_ARG_SPEC_DRAFT_N_MAX", kChatting, "nothing is drafted", nullptr, "0"},
  {"--spec-draft-n-min --draft-min --draft-n-min", "N", "LLAMA_ARG_SPEC_DRAFT_N_MIN", kChatting, "nothing is drafted", nullptr, "0"},
  {"--spec-draft-p-min --draft-p-min", "X", "LLAMA_ARG_SPEC_DRAFT_P_MIN", kChatting, "nothing is drafted", nullptr},
  {"--ui --webui !--no-ui !--no-webui", "", "LLAMA_ARG_UI", kServe, "there is no web page", nullptr, "off"},
  {"--metrics", "", "LLAMA_ARG_ENDPOINT_METRICS", kServe, "there is no /metrics", nullptr, "off"},
  {"--slots !--no-slots", "", "LLAMA_ARG_ENDPOINT_SLOTS", kServe, "there is no /slots", nullptr, "off"},
  {"--sleep-idle-seconds", "N", "", kServe, "the model stays loaded", nullptr, "-1"},
  {"-to --timeout", "N", "LLAMA_ARG_TIMEOUT", kServe, "an answer may take any time", nullptr},
  {"--threads-http", "N", "LLAMA_ARG_THREADS_HTTP", kServe, "the server sizes its own pool", nullptr, "-1"},

  // Flags of llama.cpp that would change results, and are refused
  {"-ctk --cache-type-k", "TYPE", "LLAMA_ARG_CACHE_TYPE_K", kLoading, "", nullptr, "f16"},
  {"-ctv --cache-type-v", "TYPE", "LLAMA_ARG_CACHE_TYPE_V", kLoading, "", nullptr, "f16"},
  {"-sm --split-mode", "MODE", "LLAMA_ARG_SPLIT_MODE", kLoading, "", nullptr, "none layer"},
  {"-ts --tensor-split", "SHARES", "LLAMA_ARG_TENSOR_SPLIT", kLoading, "", nullptr},
  {"-ot --override-tensor", "RULES", "LLAMA_ARG_OVERRIDE_TENSOR", kLoading, "", nullptr},
  {"-nkvo --no-kv-offload", "[on|off]", "", kLoading, "", nullptr, "off"},
  {"--override-kv --lora --lora-scaled --control-vector -mm --mmproj --image", "VALUE", "", kSized, "", nullptr},
  {"-md --model-draft --spec-draft-model -hfd -hfrd --hf-repo-draft --spec-draft-hf", "MODEL", "", kChatting, "", nullptr},
  {"--rope-scaling --rope-scale --rope-freq-base --rope-freq-scale --yarn-orig-ctx", "VALUE", "", kSized, "", nullptr},
  {"--jinja !--no-jinja", "", "LLAMA_ARG_JINJA", kChatting, "", nullptr, "on"},
  {"--context-shift !--no-context-shift", "", "LLAMA_ARG_CONTEXT_SHIFT", kChatting, "", nullptr, "off"},
  {"-e --escape !--no-escape", "", "", kRun, "", nullptr, "on"},
  {"--reasoning-budget", "N", "LLAMA_ARG_THINK_BUDGET", kChatting, "", nullptr, "-1"},
  {"--reasoning-format", "FORMAT", "LLAMA_ARG_THINK", kChatting, "", nullptr, "none"},
  {"--grammar --grammar-file -j --json-schema -jf --json-schema-file --samplers --sampling-seq", "VALUE", "", kChatting, "", nullptr},
  {"--typical --typical-p", "X", "", kChatting, "", nullptr, "1 1.0"},
  {"--top-n-sigma --top-nsigma", "X", "", kChatting, "", nullptr, "-1 -1.0"},
  {"--mirostat --dry-multiplier --xtc-probability --dynatemp-range --keep", "X", "", kChatting, "", nullptr, "0 0.0"},
  {"-l --logit-bias", "TOKEN+X", "", kServe, "", nullptr},
  {"--ignore-eos --embedding --embeddings --rerank --reranking --models-autoload", "", "", kServe, "", nullptr},
  {"--models-dir --models-preset --models-max --pooling --slot-save-path --api-prefix --ssl-key-file --ssl-cert-file", "VALUE", "", kServe, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> flags() { return kFlags; }

}  // namespace hearth
