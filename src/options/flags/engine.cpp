#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

// clang-format off
constexpr Flag kFlags[] = {
  {"-np --parallel", "N", "LLAMA_ARG_N_PARALLEL", kSized, "requests are answered one at a time, each with the whole context", nullptr, "1 -1"},
  {"-kvu --kv-unified !-no-kvu !--no-kv-unified", "", "LLAMA_ARG_KV_UNIFIED", kServing, "there is one cache", nullptr, "on"},
  {"-cb --cont-batching !-nocb !--no-cont-batching", "", "LLAMA_ARG_CONT_BATCHING", kServing, "requests are answered one at a time", nullptr, "off"},
  {"-cram --cache-ram", "MiB", "LLAMA_ARG_CACHE_RAM", kChatting, "only the last request stays cached", nullptr, "0"},
  {"-ctxcp --ctx-checkpoints --swa-checkpoints", "N", "LLAMA_ARG_CTX_CHECKPOINTS", kChatting, "the memory plan sets the checkpoints", nullptr},
  {"--cache-reuse", "N", "LLAMA_ARG_CACHE_REUSE", kServing, "only a shared prefix is reused", nullptr, "0"},
  {"--cache-prompt !--no-cache-prompt", "", "LLAMA_ARG_CACHE_PROMPT", kServing, "a cached prompt gives the same text as a cold one", nullptr, "on"},
  {"--context-shift !--no-context-shift", "", "LLAMA_ARG_CONTEXT_SHIFT", kChatting, "", nullptr, "off"},
  {"--keep", "N", "", kChatting, "", nullptr, "0"},
};
// clang-format on

}  // namespace

std::span<const Flag> engine_flags() { return kFlags; }

}  // namespace hearth
