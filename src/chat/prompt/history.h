#pragma once

#include <string>
#include <vector>

#include "chat/dialects/dialect.h"
#include "chat/prompt/chat_template.h"
#include "chat/prompt/turn.h"

namespace hearth {

// Reshapes a history so that a template with these traits renders all of it, in order. Adding a message changes no turn
// but the last, so the prompts of one conversation share their beginnings.
class History {
 public:
  struct Style {
    const Dialect& dialect;
    TemplateTraits traits;
    bool inline_thoughts = false;  // writes those of the current tool loop into the text
    bool all_thoughts = false;     // and those of earlier turns too
    std::string tool_listing;      // for the system message
  };

  History(std::vector<Turn> turns, const Style& style);

  const std::vector<Turn>& turns() const { return turns_; }

  // Puts in the texts that the template could not have placed.
  std::string complete(std::string rendered) const;

 private:
  void place_systems(const Style& style);
  void pair_results(bool any_ids);
  void split_calls();
  void inline_thoughts(const Style& style);
  void inline_calls(const Style& style);
  void move_prefaces();
  void alternate();

  const Dialect& dialect_;
  std::vector<Turn> turns_;
  std::vector<std::string> prefaces_;  // texts that come before calls
};

}  // namespace hearth
