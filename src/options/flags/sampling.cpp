#include "options/flags/table.h"

namespace hearth {
namespace {

using namespace flag_table;

void add_breaker(O& o, V text) {
  auto& breakers = o.sampling.dry_sequence_breakers;
  if (!breakers || text == "none") breakers.emplace();
  if (text != "none") breakers->push_back(unescape(text));
}

// The last of these flags holds, as in llama.cpp.
void constrain(O& o, std::string grammar, std::string json_schema) {
  o.answer.grammar = std::move(grammar);
  o.answer.json_schema = std::move(json_schema);
}

std::string read_filled_file(V path) {
  std::string text = read_text_file(std::string(path));
  if (text.empty()) fail("{} is empty", path);
  return text;
}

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
  {"-l --logit-bias", "TOKEN+X", "", kChatting, "Add X to a token's logit, or ban it with TOKEN-inf; may be repeated",
   [](O& o, V v) { o.answer.biases.push_back(to_logit_bias(v)); }},
  {"--ignore-eos", "", "", kChatting, "Never end an answer early", [](O& o, V) { o.answer.ignore_eos = true; }},
  {"--samplers", "A;B", "", kChatting,
   "Which samplers apply, in order (default: the model's, or penalties;dry;top_n_sigma;top_k;typ_p;top_p;min_p;xtc;temperature)",
   [](O& o, V v) { o.sampling.samplers = samplers_from_list(v); }},
  {"--sampler-seq --sampling-seq", "LETTERS", "", kChatting, "The same with a letter for each (default: edskypmxt)",
   [](O& o, V v) { o.sampling.samplers = samplers_from_letters(v); }},
  {"--typical --typical-p", "X", "", kChatting, "Locally typical sampling; 1 is off (the default)",
   [](O& o, V v) { o.sampling.typical_p = to_float(v); }},
  {"--top-n-sigma --top-nsigma", "X", "", kChatting, "Keep logits within X standard deviations of the best; -1 is off (the default)",
   [](O& o, V v) { o.sampling.top_n_sigma = to_float(v); }},
  {"--dynatemp-range", "X", "", kChatting, "Move the temperature by up to X with the entropy; 0 is off (the default)",
   [](O& o, V v) { o.sampling.dynatemp_range = to_float(v); }},
  {"--dynatemp-exp", "X", "", kChatting, "The power to which that entropy is raised (default: 1)",
   [](O& o, V v) { o.sampling.dynatemp_exponent = to_float(v); }},
  {"--xtc-probability", "X", "", kChatting, "How often XTC removes the top choices (default: the model's, or 0)",
   [](O& o, V v) { o.sampling.xtc_probability = to_float(v); }},
  {"--xtc-threshold", "X", "", kChatting, "The probability that makes a top choice (default: the model's, or 0.1)",
   [](O& o, V v) { o.sampling.xtc_threshold = to_float(v); }},
  {"--dry-multiplier", "X", "", kChatting, "DRY's penalty for going on with a repetition; 0 is off (the default)",
   [](O& o, V v) { o.sampling.dry_multiplier = to_float(v); }},
  {"--dry-base", "X", "", kChatting, "Its growth with each further token (default: 1.75)",
   [](O& o, V v) { o.sampling.dry_base = to_float(v); }},
  {"--dry-allowed-length", "N", "", kChatting, "Repetitions of up to N tokens are free (default: 2)",
   [](O& o, V v) { o.sampling.dry_allowed_length = to_int(v, 0); }},
  {"--dry-penalty-last-n", "N", "", kChatting, "Tokens that DRY looks back over; -1: all (default: 64)",
   [](O& o, V v) { o.sampling.dry_penalty_last_n = to_int(v, -1); }},
  {"--dry-sequence-breaker", "TEXT", "", kChatting,
   "Text that ends a repetition, or none; may be repeated (default: line break, colon, quote, asterisk)", add_breaker},
  {"--mirostat", "N", "", kChatting, "Mirostat 1 or 2 in place of the other samplers (default: the model's, or 0)",
   [](O& o, V v) { o.sampling.mirostat = to_int(v, 0, 2); }},
  {"--mirostat-ent", "X", "", kChatting, "Its target surprise in bits (default: the model's, or 5)",
   [](O& o, V v) { o.sampling.mirostat_tau = to_float(v); }},
  {"--mirostat-lr", "X", "", kChatting, "Its learning rate (default: the model's, or 0.1)",
   [](O& o, V v) { o.sampling.mirostat_eta = to_float(v); }},
  {"--grammar", "GBNF", "", kChatting, "Hold answers to this grammar",
   [](O& o, V v) { constrain(o, std::string(v), ""); }},
  {"--grammar-file", "FILE", "", kChatting, "The same from a file",
   [](O& o, V v) { constrain(o, read_filled_file(v), ""); }},
  {"-j --json-schema", "SCHEMA", "", kChatting, "Hold answers to this JSON Schema; {} is any JSON",
   [](O& o, V v) { constrain(o, "", std::string(v)); }},
  {"-jf --json-schema-file", "FILE", "", kChatting, "The same from a file",
   [](O& o, V v) { constrain(o, "", read_filled_file(v)); }},
  {"-bs --backend-sampling", "", "LLAMA_ARG_BACKEND_SAMPLING", kChatting, "the device always samples where it can", nullptr},
  {"--adaptive-target", "X", "", kChatting, "", nullptr, "-1 -1.0"},
  {"--adaptive-decay", "X", "", kChatting, "there is no adaptive-p sampler", nullptr},
};
// clang-format on

}  // namespace

std::span<const Flag> sampling_flags() { return kFlags; }

}  // namespace hearth
