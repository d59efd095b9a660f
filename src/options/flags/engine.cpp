#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

constexpr int kDefaultSlots = 8;

void set_slots(O& o, int slots) {
  o.load.sequences = std::max(slots, 1);
  o.load.most_sequences = slots < 1 ? kDefaultSlots : slots;
}

// clang-format off
constexpr Flag kFlags[] = {
  {"-np --parallel", "N", "LLAMA_ARG_N_PARALLEL", kServing,
   "Requests that run at once; they share the context (default: -1, up to 8 as memory allows)",
   [](O& o, V v) { set_slots(o, to_int(v, -1, 256)); }},
  {"-np --parallel", "N", "", kRun | kPerplexity, "there is one sequence", nullptr, "1 -1"},
  {"-cb --cont-batching !-nocb !--no-cont-batching", "", "LLAMA_ARG_CONT_BATCHING", kServing,
   "a request always joins the running ones; -np 1 answers one at a time", nullptr, "on"},
  {"-kvu --kv-unified !-no-kvu !--no-kv-unified", "", "LLAMA_ARG_KV_UNIFIED", kServing,
   "Each request may use the whole context; without it, only its share among -np (default: on, but off as llama-server)",
   [](O& o, V v) { o.serve.shares_context = to_bool(v); }},
  {"-cram --cache-ram", "MiB", "LLAMA_ARG_CACHE_RAM", kChatting,
   "RAM for prompts that leave the cache; -1: all that is free (default: half of that, at most 8192)",
   [](O& o, V v) { const int mib = to_int(v, -1); o.load.cache_ram = mib < 0 ? SIZE_MAX : static_cast<size_t>(mib) << 20; }},
  {"-ctxcp --ctx-checkpoints --swa-checkpoints", "N", "LLAMA_ARG_CTX_CHECKPOINTS", kChatting,
   "Places in a conversation that a recurrent or sliding-window model can go back to (default: 8)",
   [](O& o, V v) { o.engine.checkpoints = to_int(v, 0); }},
  {"--cache-prompt !--no-cache-prompt", "", "LLAMA_ARG_CACHE_PROMPT", kServing,
   "Reuse earlier requests' work; the text is the same either way (default: on)",
   [](O& o, V v) { o.engine.cache_prompt = to_bool(v); }},
  {"--cache-reuse", "N", "LLAMA_ARG_CACHE_REUSE", kServing, "only a shared prefix is reused, which changes no text", nullptr, "0"},
  {"-sps --slot-prompt-similarity", "X", "", kServing, "every slot sees the whole cache", nullptr},
  {"--cache-idle-slots !--no-cache-idle-slots", "", "LLAMA_ARG_CACHE_IDLE_SLOTS", kServing, "every slot sees the whole cache", nullptr, "on"},
  {"-cms --checkpoint-min-step -cpent --checkpoint-every-n-tokens", "N", "", kChatting, "checkpoints lie where prompts part", nullptr},
  {"--context-shift !--no-context-shift", "", "LLAMA_ARG_CONTEXT_SHIFT", kChatting,
   "When an answer fills the context, forget the older half and go on, for up to ten contexts (default: off)",
   [](O& o, V v) { o.engine.context_shift = to_bool(v); }},
  {"--keep", "N", "", kChatting, "Tokens at the start that a shift keeps; -1: the prompt (default: 0, only the first)",
   [](O& o, V v) { o.engine.keep = to_int(v, -1); }},
};
// clang-format on

}  // namespace

std::span<const Flag> engine_flags() { return kFlags; }

void set_engine_defaults(bool serves, Options& options) {
  options.load.cache_ram.reset();
  if (serves) set_slots(options, -1);
}

}  // namespace hearth
