#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

// clang-format off
constexpr Flag kFlags[] = {
  {"--spec-type", "TYPE", "LLAMA_ARG_SPEC_TYPE", kChatting, "nothing is drafted", nullptr, "none"},
  {"--spec-draft-n-max --draft --draft-n --draft-max", "N", "LLAMA_ARG_SPEC_DRAFT_N_MAX", kChatting, "nothing is drafted", nullptr, "0"},
  {"--spec-draft-n-min --draft-min --draft-n-min", "N", "LLAMA_ARG_SPEC_DRAFT_N_MIN", kChatting, "nothing is drafted", nullptr, "0"},
  {"--spec-draft-p-min --draft-p-min", "X", "LLAMA_ARG_SPEC_DRAFT_P_MIN", kChatting, "nothing is drafted", nullptr},
  {"-md --model-draft --spec-draft-model -hfd -hfrd --hf-repo-draft --spec-draft-hf", "MODEL", "", kChatting, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> drafting_flags() { return kFlags; }

}  // namespace hearth
