#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/process.h"

namespace hearth {

struct RunOptions {
  std::optional<std::string> prompt;
  std::string system_prompt;
  std::vector<std::string> stop;
  std::optional<bool> conversation;
  bool single_turn = false;
  bool interactive = false;
  bool multiline = false;
  bool line_editing = true;
  bool display_prompt = true;
  bool log_prompt = false;
  bool timings = true;
  Colours colours = Colours::automatic;
};

}  // namespace hearth
