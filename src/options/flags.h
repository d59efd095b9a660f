#pragma once

#include <span>
#include <string_view>

#include "options/options.h"

namespace hearth {

struct Flag {
  // Spellings, separated by spaces. One that starts with "!" stands for the value "off".
  std::string_view names;
  // What follows the flag. Empty: nothing, and the value is "on". In brackets: it may be left out, likewise.
  std::string_view value;
  std::string_view variable;  // of the environment, or empty
  int commands;
  std::string_view help;  // empty: not listed
  void (*apply)(Options& options, std::string_view value);
  // Without `apply`, a flag is accepted with `help` as a note, or refused if it has no `help`. These values, separated
  // by spaces, ask for what Hearth does anyway and pass in silence.
  std::string_view harmless = {};
  bool sweeps = false;  // bench takes a list of values
};

// llama-bench reads none of llama.cpp's variables.
inline bool reads_variable(const Flag& flag, Command command) {
  return command == kBench ? flag.variable.starts_with("HEARTH_") : !flag.variable.empty();
}

struct Spelling {
  const Flag* flag;
  std::string name;
  bool negates;
};

std::vector<Spelling> spellings_of(const Flag& flag);

struct Topic {
  std::string_view heading;
  std::span<const Flag> flags;
};

std::span<const Topic> topics();
std::vector<const Flag*> flags_of(int commands);  // of any of them

}  // namespace hearth
