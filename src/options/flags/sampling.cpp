#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

// clang-format off
constexpr Flag kFlags[] = {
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
  {"-l --logit-bias", "TOKEN+X", "", kRun, "Add X to a token's logit, or ban it with TOKEN-inf; may be repeated",
   [](O& o, V v) { o.answer.biases.push_back(to_logit_bias(v)); }},
  {"--ignore-eos", "", "", kRun, "Never end an answer early", [](O& o, V) { o.answer.ignore_eos = true; }},
  {"--grammar --grammar-file -j --json-schema -jf --json-schema-file --samplers --sampling-seq", "VALUE", "", kChatting, "", nullptr},
  {"--typical --typical-p", "X", "", kChatting, "", nullptr, "1 1.0"},
  {"--top-n-sigma --top-nsigma", "X", "", kChatting, "", nullptr, "-1 -1.0"},
  {"--mirostat --dry-multiplier --xtc-probability --dynatemp-range", "X", "", kChatting, "", nullptr, "0 0.0"},
  {"-l --logit-bias", "TOKEN+X", "", kServe, "", nullptr},
  {"--ignore-eos", "", "", kServe, "", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> sampling_flags() { return kFlags; }

}  // namespace hearth
