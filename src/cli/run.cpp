#include <algorithm>
#include <iostream>
#include <iterator>
#include <utility>

#include "base/ascii.h"
#include "cli/commands.h"
#include "cli/loading.h"
#include "cli/terminal.h"
#include "options/values.h"

namespace hearth {
namespace {

constexpr std::string_view kChatHelp = R"(/exit or Ctrl-D   leave
/regen            answer the last message again
/clear            forget the conversation
/read FILE        add a text file to the next message
Ctrl-C stops an answer. A line that ends in \ goes on in the next.
)";

void log_speed(const GenerationStats& stats) {
  const auto rate = [](int tokens, double seconds) { return tokens > 0 && seconds > 0 ? tokens / seconds : 0; };
  // The first token of the answer comes out of the prompt's last step.
  log_info("\n[ Prompt: {:.1f} t/s | Generation: {:.1f} t/s ]\n",
           rate(stats.prompt_tokens - stats.cached_tokens, stats.prompt_seconds),
           rate(stats.generated_tokens - 1, stats.generation_seconds));
}

// Prints the answer as it comes, until it ends or Ctrl-C is pressed, and returns it.
std::string stream_answer(const Chat& chat, const Options& options, decltype(Request::prompt) prompt,
                          std::string_view preface = {}) {
  Reply reply = chat.start({.prompt = std::move(prompt),
                            .biases = options.answer.biases,
                            .stop = options.run.stop,
                            .max_tokens = options.max_tokens,
                            .ignore_eos = options.answer.ignore_eos});
  print_text(preface);
  std::string text;
  while (true) {
    if (take_interrupt()) reply.cancel();
    if (!reply.wait_for(std::chrono::milliseconds(50))) continue;
    const std::optional<Event> event = reply.next();
    if (!event) break;
    print_text(event->text);
    text += event->text;
  }
  print_text("\n");
  const Outcome outcome = reply.outcome();
  if (outcome.finish == Finish::context_full) {
    log_warning("the answer is cut short: the context of {} tokens (-c) is full", chat.engine().context());
  }
  log_speed(outcome.stats);
  return text;
}

class Dialogue {
 public:
  Dialogue(const Chat& chat, const Options& options) : chat_(chat), options_(options) { clear(); }

  void clear() {
    conversation_ = {.template_variables = template_variables(options_.chat_template)};
    if (!options_.run.system_prompt.empty()) conversation_.messages = {{Speaker::system, options_.run.system_prompt}};
  }

  // A message that fails, or is stopped before any answer, leaves the conversation as it was.
  void say(const std::string& text) { answer(conversation_, {Speaker::user, text}); }

  void regenerate() {
    if (turns(conversation_) == 0) fail("there is no answer to make again");
    Conversation before = conversation_;
    before.messages.resize(before.messages.size() - 2);
    answer(before, conversation_.messages[before.messages.size()]);
  }

 private:
  static int turns(const Conversation& conversation) {
    return static_cast<int>(std::ranges::count(conversation.messages, Speaker::assistant, &Message::speaker));
  }

  void answer(Conversation next, const Message& question) {
    next.messages.push_back(question);
    make_room(next);
    std::string text = stream_answer(chat_, options_, next);
    if (text.empty()) return;
    next.messages.push_back({Speaker::assistant, std::move(text)});
    conversation_ = std::move(next);
  }

  // Dropping a turn costs the cache, so when the room for an answer runs out, half of the context is cleared at once.
  void make_room(Conversation& conversation) const {
    const int context = chat_.engine().context();
    const int reserve = options_.max_tokens < 0 ? context / 4 : std::min(options_.max_tokens, context / 4);
    const auto tokens = [&] { return std::ssize(chat_.prompt_tokens(conversation)); };
    const int before = turns(conversation);
    if (before == 0 || tokens() + reserve <= context) return;
    do {
      const auto oldest = std::ranges::find(conversation.messages, Speaker::user, &Message::speaker);
      conversation.messages.erase(oldest, oldest + 2);
    } while (turns(conversation) > 0 && tokens() > context / 2);
    if (tokens() >= context) return;  // the new message alone is too long, and will be refused
    const int dropped = before - turns(conversation);
    log_warning("the context of {} tokens is full, so the oldest {} dropped", context,
                dropped == 1 ? "turn was" : std::to_string(dropped) + " turns were");
  }

  const Chat& chat_;
  const Options& options_;
  Conversation conversation_;  // perhaps a system message, then whole turns
};

void converse(Dialogue& dialogue, const Options& options) {
  LineEditor editor;
  log_info("\nType a message, or /help.\n");
  if (options.run.prompt) dialogue.say(*options.run.prompt);
  std::string attached;
  while (const std::optional<std::string> line = editor.read_message()) {
    const std::string word = line->substr(0, line->find(' '));
    try {
      if (word == "/exit" || word == "/quit" || word == "/bye") return;
      if (word == "/help" || word == "/?") {
        print_text(kChatHelp);
      } else if (word == "/clear") {
        dialogue.clear();
        attached.clear();
        log_info("The conversation is cleared.");
      } else if (word == "/regen") {
        dialogue.regenerate();
      } else if (word == "/read") {
        const std::string path(trimmed(std::string_view(*line).substr(word.size())));
        if (path.empty()) fail("/read needs a file");
        attached += read_text_file(path) + "\n\n";
        log_info("{} will go with the next message.", path);
      } else if (!trimmed(*line).empty()) {
        dialogue.say(std::exchange(attached, "") + *line);
        if (options.run.single_turn) return;
      }
    } catch (const Error& error) {
      log_error("{}", error.what());
    }
  }
}

// The whole prompt of a run that asks for nothing at a terminal.
std::optional<std::string> only_prompt(const RunOptions& run) {
  if (run.prompt && (run.single_turn || !run.conversation)) return run.prompt;
  if (input_is_terminal()) {
    if (!run.conversation) fail("--no-conversation needs a prompt: -p TEXT, -f FILE or standard input");
    return std::nullopt;
  }
  std::string piped = clean_text({std::istreambuf_iterator<char>(std::cin), {}}, "standard input");
  if (piped.ends_with('\n')) piped.pop_back();
  if (!trimmed(piped).empty()) return run.prompt ? piped + "\n\n" + *run.prompt : piped;
  if (!run.prompt) fail("there is no prompt: standard input is empty, and there is no -p");
  return run.prompt;
}

}  // namespace

int run_command(const Options& options) {
  const ModelFile file = open_named_model(options);
  const std::optional<std::string> prompt = only_prompt(options.run);
  const std::unique_ptr<Chat> chat = load_chat(file, options);
  if (!options.run.conversation) {
    std::vector<Token> tokens = chat->tokenizer().encode(*prompt, Controls::as_tokens);
    chat->tokenizer().add_bos(tokens);
    stream_answer(*chat, options, std::move(tokens), options.run.display_prompt ? *prompt : "");
    return 0;
  }
  Dialogue dialogue(*chat, options);
  if (prompt) {
    dialogue.say(*prompt);
  } else {
    converse(dialogue, options);
  }
  return 0;
}

}  // namespace hearth
