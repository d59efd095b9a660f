#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "options/flags.h"
#include "options/values.h"

namespace hearth {
namespace {

constexpr std::string_view kVariablePrefix = "LLAMA_ARG_";
constexpr size_t kMaxCombinations = 4096;
constexpr int kLargestDefaultStep = 2048;

struct Spelling {
  const Flag* flag;
  std::string name;
  bool negates;
};

std::vector<Spelling> spellings_for(Command command) {
  std::vector<Spelling> spellings;
  for (const Flag* flag : flags_of(command)) {
    for (const std::string& name : split_list(flag->names, " ")) {
      const bool negates = name[0] == '!';
      spellings.push_back({flag, name.substr(negates ? 1 : 0), negates});
    }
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

Spelling find_spelling(const std::vector<Spelling>& spellings, std::string name) {
  if (name.starts_with("--")) std::ranges::replace(name, '_', '-');
  if (const auto found = std::ranges::find(spellings, name, &Spelling::name); found != spellings.end()) return *found;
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
    sweep->values.push_back(value);
  }
}

// `name` is how the user spelled it.
void apply(Options& options, Command command, const Flag& flag, std::string_view name, std::string_view value) {
  if (flag.apply == nullptr) {
    if (is_harmless(flag, value)) return;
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
  const std::string name(flag.variable);
  if (flag.names.find('!') != flag.names.npos) {
    const std::string negation = fmt::format("{}NO_{}", kVariablePrefix, name.substr(kVariablePrefix.size()));
    if (std::getenv(negation.c_str()) != nullptr) return apply(options, command, flag, negation, "off");
  }
  const char* value = std::getenv(name.c_str());
  if (value != nullptr && *value != '\0') apply(options, command, flag, name, value);
}

void limit_step_to_batch(Options& options) {
  std::optional<int>& step = options.load.step_tokens;
  if (options.batch_tokens && *options.batch_tokens < step.value_or(kLargestDefaultStep)) step = options.batch_tokens;
}

struct Use {
  const Flag* flag;
  std::string name, value;
};

std::vector<Use> read_uses(Command command, std::span<const std::string> arguments, std::vector<std::string>& others) {
  const std::vector<Spelling> spellings = spellings_for(command);
  std::vector<Use> uses;
  for (auto next = arguments.begin(); next != arguments.end();) {
    const std::string& argument = *next++;
    if (argument.size() < 2 || argument[0] != '-') {
      others.push_back(argument);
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
    uses.push_back({flag, name, value});
  }
  return uses;
}

}  // namespace

Options parse_options(Command command, std::span<const std::string> arguments) {
  Options options;
  const std::vector<Use> uses = read_uses(command, arguments, options.arguments);
  for (const Flag* flag : flags_of(command)) {
    const bool has_variable = command != kBench && !flag->variable.empty();
    if (has_variable && std::ranges::count(uses, flag, &Use::flag) == 0) apply_variable(options, command, *flag);
  }
  for (const Use& use : uses) apply(options, command, *use.flag, use.name, use.value);
  limit_step_to_batch(options);
  check_sampling(options.sampling);
  return options;
}

std::vector<Options> expand_sweeps(const Options& options) {
  std::vector<Options> all{options};
  all[0].sweeps.clear();
  for (const Sweep& sweep : options.sweeps) {
    if (all.size() * sweep.values.size() > kMaxCombinations)
      fail("the lists make over {} combinations", kMaxCombinations);
    std::vector<Options> wider;
    for (const Options& base : all) {
      for (const std::string& value : sweep.values) sweep.flag->apply(wider.emplace_back(base), value);
    }
    all = std::move(wider);
  }
  std::ranges::for_each(all, limit_step_to_batch);
  return all;
}

}  // namespace hearth
