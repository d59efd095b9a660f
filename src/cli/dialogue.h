#pragma once

#include <functional>
#include <optional>
#include <string>

#include "chat/request.h"

// A chat on standard input, whoever answers.
namespace hearth {

// Prints the answer to a conversation as it comes, and returns it. It should stop early once take_interrupt() is true.
using Answerer = std::function<Message(const Conversation&)>;

struct DialogueSettings {
  Conversation opening;               // what /clear goes back to
  std::optional<std::string> prompt;  // the first message
  bool single_turn = false;
  bool multiline = false;  // a final backslash ends a message, rather than continues it
  bool line_editing = true;
};

// Reads messages and commands until /exit or the end of input. A message that fails, or is stopped before any answer,
// leaves the conversation as it was.
void converse(const Answerer& answerer, const DialogueSettings& settings);

// All of standard input, followed by `prompt`. Fails if both are empty.
std::string piped_prompt(const std::optional<std::string>& prompt);

}  // namespace hearth
