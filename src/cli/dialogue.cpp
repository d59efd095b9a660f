#include "cli/dialogue.h"

#include <glob.h>

#include <filesystem>
#include <iostream>
#include <iterator>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "cli/terminal.h"
#include "options/values.h"

namespace hearth {
namespace {

constexpr size_t kMostAttachedFiles = 100;

constexpr std::string_view kChatHelp = R"(/exit or Ctrl-D   leave
/regen            answer the last message again
/clear            forget the conversation
/read FILE        add a text file to the next message
/glob PATTERN     likewise, all that match, such as src/*.h
Ctrl-C stops an answer. A message may span lines between """ and """, or after a \ at the end of each.
)";

std::vector<std::string> files_matching(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), GLOB_TILDE | GLOB_BRACE | GLOB_MARK, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::erase_if(paths, [](const std::string& path) { return path.ends_with('/'); });
  if (paths.empty()) fail("no file matches '{}'", pattern);
  if (paths.size() > kMostAttachedFiles) fail("{} files match, and {} is the most", paths.size(), kMostAttachedFiles);
  return paths;
}

class Dialogue {
 public:
  Dialogue(const Answerer& answerer, const Conversation& opening)
      : answerer_(answerer), opening_(opening), conversation_(opening) {}

  void say(const std::string& text) {
    Conversation next = conversation_;
    next.messages.push_back({Speaker::user, std::exchange(attached_, "") + text});
    answer(std::move(next));
  }

  // Whether the word is a command.
  bool obey(std::string_view word, const std::string& argument) {
    if (word == "/help" || word == "/?") {
      print_text(kChatHelp);
    } else if (word == "/clear") {
      conversation_ = opening_;
      attached_.clear();
      log_info("The conversation is cleared.");
    } else if (word == "/regen") {
      if (conversation_.messages.size() == opening_.messages.size()) fail("there is no answer to make again");
      Conversation before = conversation_;
      before.messages.pop_back();
      answer(std::move(before));
    } else if (word == "/read") {
      if (argument.empty()) fail("/read needs a file");
      attached_ += read_text_file(argument) + "\n\n";
      log_info("{} will go with the next message.", argument);
    } else if (word == "/glob") {
      const std::vector<std::string> paths = files_matching(argument);
      std::string texts;
      for (const std::string& path : paths) texts += path + ":\n" + read_text_file(path) + "\n\n";
      attached_ += texts;
      log_info("{} {} will go with the next message.", paths.size(), paths.size() == 1 ? "file" : "files");
    } else if (word == "/image" || word == "/audio" || word == "/video") {
      fail("Hearth reads only text");
    } else {
      return false;
    }
    return true;
  }

 private:
  void answer(Conversation next) {
    Message message = answerer_(next);
    if (message.content.empty()) return;
    message.speaker = Speaker::assistant;
    next.messages.push_back(std::move(message));
    conversation_ = std::move(next);
  }

  const Answerer& answerer_;
  const Conversation& opening_;
  Conversation conversation_;
  std::string attached_;
};

std::optional<std::string> read_message(LineEditor& editor, bool multiline) {
  constexpr std::string_view kQuotes = R"(""")";
  std::string message;
  for (const char* prompt = "> ";; prompt = ". ") {
    const std::optional<std::string> line = editor.read_line(prompt);
    if (take_interrupt()) {
      log_info("\nUse Ctrl-D or /exit to leave.");
      return "";
    }
    if (!line) return message.empty() ? std::nullopt : std::optional(message);
    message += clean_text(*line, "standard input");
    if (message.starts_with(kQuotes)) {
      if (message.size() >= 2 * kQuotes.size() && message.ends_with(kQuotes)) {
        return message.substr(kQuotes.size(), message.size() - 2 * kQuotes.size());
      }
    } else {
      const bool marked = line->ends_with('\\');
      if (marked) message.pop_back();
      if (marked == multiline || (multiline && message.starts_with('/'))) return message;
    }
    message += '\n';
  }
}

}  // namespace

void converse(const Answerer& answerer, const DialogueSettings& settings) {
  LineEditor editor(settings.line_editing);
  Dialogue dialogue(answerer, settings.opening);
  if (input_is_terminal()) log_info("\nType a message, or /help.\n");
  if (settings.prompt) dialogue.say(*settings.prompt);
  while (const std::optional<std::string> line = read_message(editor, settings.multiline)) {
    const std::string word = line->substr(0, line->find(' '));
    if (word == "/exit" || word == "/quit" || word == "/bye") return;
    try {
      if (trimmed(*line).empty() || dialogue.obey(word, std::string(trimmed(line->substr(word.size()))))) continue;
      dialogue.say(*line);
      if (settings.single_turn) return;
    } catch (const Error& error) {
      if (!input_is_terminal()) throw;  // a script would go on as if it had been answered
      log_error("{}", error.what());
    }
  }
}

std::string piped_prompt(const std::optional<std::string>& prompt) {
  std::string piped = clean_text({std::istreambuf_iterator<char>(std::cin), {}}, "standard input");
  if (piped.ends_with('\n')) piped.pop_back();
  if (!trimmed(piped).empty()) return prompt ? piped + "\n\n" + *prompt : piped;
  if (!prompt) fail("there is no prompt, and standard input is empty");
  return *prompt;
}

}  // namespace hearth
