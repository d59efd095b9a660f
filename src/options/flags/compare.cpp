#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

constexpr int kMostAtOnce = 256;

void append_all(std::vector<std::string>& to, V list) { std::ranges::move(split_list(list), std::back_inserter(to)); }

void append_concurrencies(O& o, V list) {
  for (const std::string& count : expand_list(list)) o.compare.concurrencies.push_back(to_int(count, 1, kMostAtOnce));
}

// clang-format off
constexpr Flag kFlags[] = {
  {"-m --model", "NAME,...", "", kCompare, "The model's name at each URL, or one for all (default: each server's only model)",
   [](O& o, V v) { append_all(o.compare.models, v); }},
  {"--api-key", "KEY,...", "", kCompare, "The key for each URL; - stands for none", [](O& o, V v) { append_all(o.compare.api_keys, v); }},
  {"-np --parallel", "N,...", "", kCompare, "Requests at once (default: 1,4)", append_concurrencies},
  {"-p --prompt-words", "N", "", kCompare, "Words in each prompt (default: 300)",
   [](O& o, V v) { o.compare.prompt_words = to_int(v, 1, 1 << 20); }},
  {"-f --file", "FILE", "", kCompare, "Take each prompt from this text, in place of made-up sentences",
   [](O& o, V v) { o.compare.text = read_text_file(std::string(v)); if (o.compare.text.find_first_not_of(" \t\n") == V::npos) fail("{} is empty", v); }},
  {"-n --n-predict", "N", "", kCompare, "Tokens in each answer (default: 128)",
   [](O& o, V v) { o.compare.tokens = to_int(v, 2, kMaxPositions); }},
  {"-r --rounds", "N", "", kCompare, "Timed rounds at each concurrency (default: 5)", [](O& o, V v) { o.compare.rounds = to_int(v, 1, 10000); }},
  {"-s --seed", "N", "", kCompare, "For the prompts and for sampling (default: a new one, or that of a saved run)",
   [](O& o, V v) { o.compare.seed = to_int(v, 0); }},
  {"--temp --temperature", "X", "", kCompare, "Sent to every server (default: 0.8)", [](O& o, V v) { o.sampling.temperature = to_float(v); }},
  {"--top-k", "N", "", kCompare, "Sent to every server (default: 40)", [](O& o, V v) { o.sampling.top_k = to_int(v, 0); }},
  {"--top-p", "X", "", kCompare, "Sent to every server (default: 0.95)", [](O& o, V v) { o.sampling.top_p = to_float(v); }},
  {"--min-p", "X", "", kCompare, "Sent to every server (default: 0.05)", [](O& o, V v) { o.sampling.min_p = to_float(v); }},
  {"--own-sampling", "", "", kCompare, "Send no sampling settings, so that each server uses its defaults",
   [](O& o, V) { o.compare.own_sampling = true; }},
  {"--unload", "", "", kCompare, "Unload each model after its turn, where two copies do not fit",
   [](O& o, V) { o.compare.unload = true; }},
  {"--save", "FILE", "", kCompare, "Save the run; a later one takes FILE in place of a URL", [](O& o, V v) { o.compare.save_file = v; }},
  {"-o --output", "md|csv|json", "", kCompare, "The format (default: md)",
   [](O& o, V v) { o.compare.format = static_cast<CompareFormat>(to_choice(v, "md csv json")); }},
};
// clang-format on

}  // namespace

std::span<const Flag> compare_flags() { return kFlags; }

}  // namespace hearth
