#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "base/environment.h"
#include "base/error.h"
#include "options/flags.h"
#include "options/values.h"

namespace hearth {
namespace {

constexpr std::string_view kVariablePrefix = "LLAMA_ARG_";
constexpr size_t kMaxCombinations = 4096;
constexpr int kLargestDefaultStep = 2048;

// As llama.cpp named them until mid-2026.
constexpr std::pair<const char*, const char*> kFormerVariables[] = {
    {"LLAMA_ARG_OFFLINE", "LLAMA_OFFLINE"},
    {"LLAMA_ARG_CHAT_TEMPLATE_KWARGS", "LLAMA_CHAT_TEMPLATE_KWARGS"},
    {"LLAMA_ARG_LOG_FILE", "LLAMA_LOG_FILE"},
    {"LLAMA_ARG_LOG_COLORS", "LLAMA_LOG_COLORS"},
    {"LLAMA_ARG_LOG_VERBOSITY", "LLAMA_LOG_VERBOSITY"},
    {"LLAMA_ARG_UI", "LLAMA_ARG_WEBUI"},
    {"LLAMA_ARG_SPEC_DRAFT_N_MAX", "LLAMA_ARG_DRAFT_MAX"},
    {"LLAMA_ARG_SPEC_DRAFT_N_MIN", "LLAMA_ARG_DRAFT_MIN"}};

// llama-perplexity accepts the flags of sampling and prompts, and ignores them.
std::vector<Spelling> spellings_for(Command command) {
  std::vector<Spelling> spellings;
  for (const int commands : {static_cast<int>(command), command == kPerplexity ? static_cast<int>(kRun) : 0}) {
    for (const Flag* flag : flags_of(commands)) std::ranges::move(spellings_of(*flag), std::back_inserter(spellings));
  }
  return spellings;
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])}));
    }
  }
  return row.back();
}

bool is_spelled(const Flag& flag, std::string_view name) {
  return std::ranges::count(spellings_of(flag), name, &Spelling::name) != 0;
}

Spelling find_spelling(const std::vector<Spelling>& spellings, std::string name) {
  if (name.starts_with("--")) std::ranges::replace(name, '_', '-');
  if (const auto found = std::ranges::find(spellings, name, &Spelling::name); found != spellings.end()) return *found;
  for (const Flag* other : flags_of(~0)) {
    if (is_spelled(*other, name)) fail("invalid argument: {} (it belongs to another command)", name);
  }
  const auto distance = [&](const Spelling& known) { return edit_distance(name, known.name); };
  const Spelling& nearest = *std::ranges::min_element(spellings, {}, distance);
  if (distance(nearest) <= name.size() / 4) fail("invalid argument: {} (did you mean {}?)", name, nearest.name);
  fail("invalid argument: {}", name);
}

bool is_harmless(const Flag& flag, std::string_view value) {
  const std::optional<bool> state = as_bool(value);
  return std::ranges::any_of(split_list(flag.harmless, " "), [&](const std::string& word) {
    return word == value || (state && word == (*state ? "on" : "off"));
  });
}

bool is_list_of_states(std::string_view text) {
  const auto is_state = [](const std::string& word) { return word == "auto" || as_bool(word); };
  return !text.empty() && std::ranges::all_of(split_list(text), is_state);
}

void add_to_sweep(Options& options, const Flag& flag, std::string_view list) {
  auto sweep = std::ranges::find(options.sweeps, &flag, &Sweep::flag);
  if (sweep == options.sweeps.end()) sweep = options.sweeps.insert(sweep, {&flag, {}});
  for (const std::string& value : expand_list(list)) {
    Options trial;
    flag.apply(trial, value);
    std::ranges::move(trial.notes, std::back_inserter(options.notes));
    sweep->values.push_back(value);
  }
}

// `name` is how the user spelled it.
void apply(Options& options, Command command, const Flag& flag, std::string_view name, std::string_view value) {
  if ((flag.commands & command) == 0) {
    options.notes.push_back(fmt::format("{} has no effect on a score", name));
    return;
  }
  if (flag.apply == nullptr) {
    if (std::ranges::all_of(command == kBench ? expand_list(value) : std::vector{std::string(value)},
                            [&](const std::string& each) { return is_harmless(flag, each); })) {
      return;
    }
    if (!flag.help.empty()) {
      options.notes.push_back(fmt::format("{} has no effect: {}", name, flag.help));
      return;
    }
    if (flag.value.empty() || flag.harmless.empty()) fail("{} is not supported", name);
    fail("{} {} is not supported; these values are: {}", name, value, flag.harmless);
  }
  try {
    if (command == kBench && flag.sweeps) {
      add_to_sweep(options, flag, value);
    } else {
      flag.apply(options, value);
    }
  } catch (const Error& error) {
    fail("{}: {}", name, error.what());
  }
}

void apply_variable(Options& options, Command command, const Flag& flag) {
  std::string name(flag.variable);
  if (flag.names.find('!') != flag.names.npos) {
    const std::string negation = fmt::format("{}NO_{}", kVariablePrefix, name.substr(kVariablePrefix.size()));
    if (std::getenv(negation.c_str()) != nullptr) return apply(options, command, flag, negation, "off");
  }
  for (const auto& [present, former] : kFormerVariables) {
    if (name == present && first_variable({present}).empty()) name = former;
  }
  if (const std::string value = first_variable({name.c_str()}); !value.empty())
    apply(options, command, flag, name, value);
}

// What depends on two flags, in whichever order they came.
void reconcile(Options& options) {
  std::optional<int>& step = options.load.step_tokens;
  if (options.batch_tokens && *options.batch_tokens < step.value_or(kLargestDefaultStep)) step = options.batch_tokens;
}

void read_words(Options& options, Command command, std::span<const std::string> arguments) {
  const std::vector<Spelling> spellings = spellings_for(command);
  for (auto next = arguments.begin(); next != arguments.end();) {
    const auto first = next++;
    const std::string& argument = *first;
    if (argument.size() < 2 || argument[0] != '-') {
      options.arguments.push_back(argument);
      continue;
    }
    const size_t equals = argument.starts_with("--") ? argument.find('=') : argument.npos;
    const auto [flag, name, negates] = find_spelling(spellings, argument.substr(0, equals));
    const bool takes_none = negates || flag->value.empty();
    std::string value = negates ? "off" : "on";
    if (equals != argument.npos) {
      if (takes_none) fail("{} takes no value", name);
      value = argument.substr(equals + 1);
    } else if (!takes_none && flag->value.starts_with('[')) {
      if (next != arguments.end() && is_list_of_states(*next)) value = *next++;
    } else if (!takes_none) {
      if (next == arguments.end()) fail("{} needs a value: {}", name, flag->value);
      value = *next++;
    }
    options.given.push_back({flag, {first, next}, name, value});
  }
}

}  // namespace

Options parse_options(Command command, std::span<const std::string> arguments) {
  Options options;
  if ((command & (kRun | kServe | kPlan)) != 0) set_engine_defaults(command != kRun, options);
  read_words(options, command, arguments);
  for (const Flag* flag : flags_of(command)) {
    const bool has_variable = reads_variable(*flag, command);
    const bool is_given = std::ranges::count(options.given, flag, &GivenFlag::flag) != 0;
    if (has_variable && !is_given) apply_variable(options, command, *flag);
  }
  if (!options.arguments.empty()) options.models.clear();  // a bare argument beats a variable too
  for (const GivenFlag& use : options.given) apply(options, command, *use.flag, use.name, use.value);
  reconcile(options);
  if ((command & (kRun | kServe | kPlan)) != 0) settle_drafting(options);
  check_sampling(options.sampling);
  return options;
}

const GivenFlag* last_given(const Options& options, std::string_view spelling) {
  const GivenFlag* last = nullptr;
  for (const GivenFlag& use : options.given) last = is_spelled(*use.flag, spelling) ? &use : last;
  return last;
}

std::vector<Options> expand_sweeps(const Options& options) {
  std::vector<Options> all{options};
  all[0].sweeps.clear();
  for (const Sweep& sweep : options.sweeps) {
    if (all.size() * sweep.values.size() > kMaxCombinations)
      fail("the lists make over {} combinations", kMaxCombinations);
    std::vector<Options> wider;
    for (const Options& base : all) {
      for (const std::string& value : sweep.values) {
        sweep.flag->apply(wider.emplace_back(base), value);
        wider.back().given.push_back({.flag = sweep.flag, .value = value});
      }
    }
    all = std::move(wider);
  }
  std::ranges::for_each(all, reconcile);
  return all;
}

}  // namespace hearth
