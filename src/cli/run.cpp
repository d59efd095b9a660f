#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "cli/commands.h"
#include "cli/dialogue.h"
#include "cli/loading.h"
#include "cli/recipes.h"
#include "cli/terminal.h"

namespace hearth {
namespace {

// llama-cli prints thoughts and the speed with the answer, and takes each line of a pipe as a message.
enum class Manner : uint8_t { hearth, llama_cli, llama_completion };

std::string speed_line(const GenerationStats& stats) {
  const auto rate = [](int tokens, double seconds) { return tokens > 0 && seconds > 0 ? tokens / seconds : 0; };
  // The first token of the answer comes out of the prompt's last step.
  return fmt::format("\n[ Prompt: {:.1f} t/s | Generation: {:.1f} t/s ]\n",
                     rate(stats.prompt_tokens - stats.cached_tokens, stats.prompt_seconds),
                     rate(stats.generated_tokens - 1, stats.generation_seconds));
}

ResponseFormat response_format(const AnswerOptions& answer) {
  if (!answer.grammar.empty()) return {ResponseFormat::Kind::gbnf, answer.grammar};
  return answer.json_schema.empty() ? ResponseFormat{}
                                    : ResponseFormat{ResponseFormat::Kind::json_schema, answer.json_schema};
}

class Speech {
 public:
  Speech(const Chat& chat, const Options& options, Manner manner)
      : chat_(chat), options_(options), aside_(manner == Manner::llama_cli ? stdout : stderr) {}

  Message answer(const Conversation& conversation) {
    if (options_.run.log_prompt) log_info("prompt: {:?}", chat_.prompt_text(conversation));
    return stream(conversation, "");
  }

  void continue_text(const std::string& text) {
    if (options_.run.log_prompt) log_info("prompt: {:?}", text);
    std::vector<Token> tokens = chat_.tokenizer().encode(text, Controls::as_tokens);
    chat_.tokenizer().add_bos(tokens);
    stream(std::move(tokens), options_.run.display_prompt ? text : "");
  }

 private:
  // Prints the answer as it comes, until it ends or Ctrl-C is pressed.
  Message stream(Prompt prompt, std::string_view preface) {
    Reply reply = chat_.start({.prompt = std::move(prompt),
                               .biases = options_.answer.biases,
                               .stop = options_.run.stop,
                               .max_tokens = options_.max_tokens,
                               .ignore_eos = options_.answer.ignore_eos,
                               .format = response_format(options_.answer),
                               .truncate = true});
    if (const int dropped = reply.outcome().dropped_messages; dropped > std::exchange(dropped_, dropped)) {
      log_warning("the context of {} tokens is full, so the oldest turns were dropped", chat_.engine().context());
    }
    const bool shows_aside = aside_ == stdout || logs(LogLevel::info);
    AnswerPrinter printer({shows_aside ? aside_ : nullptr, "[Start thinking]", "[End thinking]", options_.run.colours});
    printer.print_answer(preface);
    Message message{Speaker::assistant};
    while (true) {
      if (take_interrupt()) reply.cancel();
      if (!reply.wait_for(std::chrono::milliseconds(50))) continue;
      const std::optional<Event> event = reply.next();
      if (!event) break;
      if (event->part == Part::thought) printer.print_thought(event->text);
      if (event->part == Part::text) printer.print_answer(event->text);
      append(message, *event);
    }
    printer.finish();
    const Outcome outcome = reply.outcome();
    if (outcome.finish == Finish::context_full) {
      log_warning("the answer is cut short: the context of {} tokens (-c) is full", chat_.engine().context());
    }
    if (options_.run.timings && shows_aside) print_text(speed_line(outcome.stats) + '\n', aside_);
    return message;
  }

  const Chat& chat_;
  const Options& options_;
  std::FILE* aside_;  // for thoughts and the speed
  int dropped_ = 0;   // messages, from the last prompt
};

int run_in(Manner manner, const Options& options) {
  const RunOptions& run = options.run;
  const std::string location = locate_model(named_model(options), options);
  const ModelFile file = open_located(location, options);
  const bool is_chat = run.conversation.value_or(
      manner != Manner::llama_completion || file.metadata.has("tokenizer.chat_template") ||
      last_given(options, "--chat-template") != nullptr || last_given(options, "--chat-template-file") != nullptr);
  if (!is_chat && run.interactive) fail("-i needs a conversation: plain text is continued only once");
  if (!is_chat && !run.prompt && input_is_terminal()) fail("plain text needs a prompt: -p TEXT, -f FILE or a pipe");

  std::optional<std::string> only_prompt;  // of a run that reads no lines
  if (run.prompt && (run.single_turn || !is_chat)) {
    only_prompt = run.prompt;
  } else if (!is_chat || (manner == Manner::hearth && !run.interactive && !input_is_terminal())) {
    only_prompt = piped_prompt(run.prompt);
  }

  const std::unique_ptr<Chat> chat = load_chat(file, options, location);
  Speech speech(*chat, options, manner);
  Conversation opening;
  if (!run.system_prompt.empty()) opening.messages.push_back({Speaker::system, run.system_prompt});
  for (const auto& [role, text] : recipe_of(named_model(options)).messages) {
    opening.messages.push_back({role == "user"     ? Speaker::user
                                : role == "system" ? Speaker::system
                                                   : Speaker::assistant,
                                text});
  }
  if (!is_chat) {
    speech.continue_text(*only_prompt);
  } else if (only_prompt) {
    opening.messages.push_back({Speaker::user, *only_prompt});
    speech.answer(opening);
  } else {
    converse([&](const Conversation& conversation) { return speech.answer(conversation); },
             {opening, run.prompt, run.single_turn, run.multiline, run.line_editing});
  }
  return 0;
}

}  // namespace

int run_command(const Options& options) { return run_in(Manner::hearth, options); }
int llama_cli_command(const Options& options) { return run_in(Manner::llama_cli, options); }
int llama_completion_command(const Options& options) { return run_in(Manner::llama_completion, options); }

}  // namespace hearth
