#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

// clang-format off
constexpr Flag kFlags[] = {
  {"-fa --flash-attn", "[on|off|auto]", "LLAMA_ARG_FLASH_ATTN", kLoading, "attention is always tiled", nullptr, "on auto"},
  {"--swa-full", "", "LLAMA_ARG_SWA_FULL", kChatting, "sliding windows hold only their window", nullptr, "off"},
  {"-ctk --cache-type-k", "TYPE", "LLAMA_ARG_CACHE_TYPE_K", kLoading, "", nullptr, "f16"},
  {"-ctv --cache-type-v", "TYPE", "LLAMA_ARG_CACHE_TYPE_V", kLoading, "", nullptr, "f16"},
  {"--rope-scaling --rope-scale --rope-freq-base --rope-freq-scale --yarn-orig-ctx", "VALUE", "", kSized, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> cache_flags() { return kFlags; }

}  // namespace hearth
