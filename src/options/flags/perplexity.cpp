#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

// clang-format off
constexpr Flag kFlags[] = {
  {"-f --file", "FILE", "", kPerplexity, "The text to score", [](O& o, V v) { o.perplexity.text_file = v; }},
  {"--chunks", "N", "", kPerplexity, "The most windows to score (default: -1, all)",
   [](O& o, V v) { o.perplexity.chunks = to_int(v, -1); }},
  {"--kl-divergence-base --save-all-logits", "FILE", "", kPerplexity, "Save the tokens and logits in llama.cpp's format",
   [](O& o, V v) { o.perplexity.base_file = v; }},
  {"--kl-divergence", "", "", kPerplexity, "Read that file instead, and compare with it",
   [](O& o, V) { o.perplexity.compare = true; }},
  {"-kvu --kv-unified !-no-kvu !--no-kv-unified", "", "", kPerplexity, "there is one sequence", nullptr, "on off"},
  {"--ppl-stride --ppl-output-type", "N", "", kPerplexity, "", nullptr, "0"},
  {"--hellaswag --winogrande --multiple-choice", "", "", kPerplexity, "", nullptr},
  {"--hellaswag-tasks --winogrande-tasks --multiple-choice-tasks", "N", "", kPerplexity, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> perplexity_flags() { return kFlags; }

}  // namespace hearth
