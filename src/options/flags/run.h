#pragma once

#include <optional>
#include <string>
#include <vector>

namespace hearth {

struct RunOptions {
  std::optional<std::string> prompt;
  std::string system_prompt;
  std::vector<std::string> stop;
  bool single_turn = false;
  bool conversation = true;
  bool display_prompt = true;
};

}  // namespace hearth
