#pragma once

#include <span>
#include <string>
#include <string_view>

#include "options/options.h"

// What is written from the table of flags: --help, the reference page and the shells' completions.
namespace hearth {

struct CommandName {
  std::string_view name;
  std::string_view summary;
  std::optional<Command> flags;       // nothing: it takes none from the table
  std::vector<std::string> programs;  // other names that start it
};

// The flags that `command` takes, for --help.
std::string describe_flags(Command command);

// docs/flags.md
std::string flag_reference(std::span<const CommandName> commands);

// A script for bash, zsh or fish.
std::string completion_script(std::string_view shell, std::span<const CommandName> commands);

}  // namespace hearth
