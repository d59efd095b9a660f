#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

constexpr int kClients = kManaging | kOllamaRun | kOllamaShow;

// clang-format off
constexpr Flag kFlags[] = {
  {"--models-dir", "FOLDER", "LLAMA_ARG_MODELS_DIR", kServe, "Without -m and -hf: offer these models too, beside those that are downloaded",
   [](O& o, V v) { o.router.models_dir = v; }},
  {"--models-preset", "FILE", "LLAMA_ARG_MODELS_PRESET", kServe, "Flags for each model, and further models, as an INI file",
   [](O& o, V v) { o.router.presets_file = v; }},
  {"--models-max", "N", "LLAMA_ARG_MODELS_MAX", kServe, "Models loaded at once; 0: as many as fit (default: 4)",
   [](O& o, V v) { o.router.most_loaded = to_int(v, 0); }},
  {"--models-autoload !--no-models-autoload", "", "LLAMA_ARG_MODELS_AUTOLOAD", kServe, "Load a model on its first request (default: on)",
   [](O& o, V v) { o.router.autoload = to_bool(v); }},
  {"--models-queue", "N", "", kServe, "Requests that may wait for models to load (default: 512)",
   [](O& o, V v) { o.router.most_waiting = to_int(v, 1); }},
  {"--models-ctx", "N", "", kServe, "The context of a model for which neither -c nor num_ctx sets one (default: 0, what fits)",
   [](O& o, V v) { o.router.default_context = to_int(v, 0, kMaxPositions); }},
  {"--models-stall-seconds", "N", "", kServe, "Give up a load that has made no progress for so long (default: 0, never)",
   [](O& o, V v) { o.router.stall_seconds = to_int(v, -1); }},
  {"--sleep-idle-seconds", "N", "", kServe, "Free a model's memory when it has been idle so long, until its next request (default: -1, never)",
   [](O& o, V v) { const int seconds = to_int(v, -1); o.router.sleep_seconds = seconds < 0 ? std::nullopt : std::optional(seconds); }},

  {"--host", "HOST[:PORT]", "OLLAMA_HOST", kClients, "The server to ask", [](O& o, V v) { o.ollama.host = v; }},
  {"--api-key", "KEY", "LLAMA_API_KEY", kClients, "Its key", [](O& o, V v) { o.ollama.key = v.substr(0, v.find(',')); }},
  {"--insecure", "", "", kPull | kPush | kOllamaRun, "Reach the registry by plain HTTP", [](O& o, V) { o.ollama.insecure = true; }},
  {"-f --file", "FILE", "", kCreate, "The Modelfile (default: ./Modelfile)", [](O& o, V v) { o.ollama.modelfile = v; }},
  {"-q --quantize", "TYPE", "", kCreate, "Convert float weights to a type such as q4_K_M", [](O& o, V v) { o.ollama.quantization = v; }},
  {"--verbose", "", "", kOllamaRun, "Print the timings of each answer", [](O& o, V) { o.ollama.verbose = true; }},
  {"--think", "[true|false|low|medium|high|max]", "", kOllamaRun, "Whether or how hard to think; a level follows =",
   [](O& o, V v) { o.ollama.think = as_bool(v) ? (to_bool(v) ? "true" : "false") : (to_choice(v, "low medium high max"), v); }},
  {"--hidethinking", "", "", kOllamaRun, "Print no thoughts", [](O& o, V) { o.ollama.hide_thinking = true; }},
  {"--format", "json|SCHEMA", "", kOllamaRun, "Answer in JSON", [](O& o, V v) { o.ollama.format = v; }},
  {"--keepalive", "DURATION", "", kOllamaRun, "How long the server keeps the model, such as 5m", [](O& o, V v) { o.ollama.keep_alive = v; }},
  {"--truncate", "[true|false]", "", kOllamaRun, "Cut a text that is too long for a model for embeddings (default: true)",
   [](O& o, V v) { o.ollama.truncate = to_bool(v); }},
  {"--dimensions", "N", "", kOllamaRun, "Shorten an embedding to so many numbers", [](O& o, V v) { o.ollama.dimensions = to_int(v, 0); }},
  {"--nowordwrap", "", "", kOllamaRun, "lines are left to the terminal", nullptr, "on"},
  {"--modelfile", "", "", kOllamaShow, "Print only a Modelfile", [](O& o, V) { o.ollama.part = "modelfile"; }},
  {"--parameters", "", "", kOllamaShow, "Print only the parameters", [](O& o, V) { o.ollama.part = "parameters"; }},
  {"--template", "", "", kOllamaShow, "Print only the template", [](O& o, V) { o.ollama.part = "template"; }},
  {"--system", "", "", kOllamaShow, "Print only the system message", [](O& o, V) { o.ollama.part = "system"; }},
  {"--license", "", "", kOllamaShow, "Print only the licence", [](O& o, V) { o.ollama.part = "license"; }},
  {"-v --verbose", "", "", kOllamaShow, "Print the metadata and the tensors too", [](O& o, V) { o.ollama.verbose = true; }},
  {"-h --help", "", "", kOllamaRun | kOllamaShow, "Print this help", [](O& o, V) { o.errand = Errand::help; }},
};
// clang-format on

}  // namespace

std::span<const Flag> router_flags() { return kFlags; }

}  // namespace hearth
