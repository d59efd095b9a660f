#include "cli/terminal.h"

#include <unistd.h>

#include <atomic>
#include <clocale>
#include <csignal>
#include <cstdio>

#include "base/error.h"

namespace hearth {
namespace {

constexpr int kHistoryLines = 1000;

std::atomic<bool> interrupted = false;

// Without SA_RESTART, so that the signal also ends a wait for a key.
void on_interrupt(void (*handler)(int)) {
  struct sigaction action{};
  action.sa_handler = handler;
  sigaction(SIGINT, &action, nullptr);
}

std::string without_controls(std::string_view text) {
  std::string kept;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<uint8_t>(text[i]);
    if (byte == 0xC2 && i + 1 < text.size() && static_cast<uint8_t>(text[i + 1]) < 0xA0) {
      ++i;  // U+0080 to U+009F
    } else if ((byte >= ' ' && byte != 0x7F) || byte == '\n' || byte == '\t') {
      kept += text[i];
    }
  }
  return kept;
}

}  // namespace

bool input_is_terminal() { return isatty(STDIN_FILENO) != 0; }

void print_text(std::string_view text) {
  static const bool to_terminal = isatty(STDOUT_FILENO) != 0;
  fmt::print("{}", to_terminal ? without_controls(text) : text);
  std::fflush(stdout);
}

bool take_interrupt() { return interrupted.exchange(false); }

LineEditor::LineEditor() : history_(history_init()) {
  std::setlocale(LC_CTYPE, "C.UTF-8");  // in the "C" locale libedit drops all but ASCII
  editor_ = el_init("hearth", stdin, stderr, stderr);
  HistEvent event;
  history(history_, &event, H_SETSIZE, kHistoryLines);
  const char* (*prompt)(EditLine*) = [](EditLine* editor) {
    LineEditor* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return self->prompt_;
  };
  el_set(editor_, EL_CLIENTDATA, this);
  el_set(editor_, EL_PROMPT, prompt);
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_HIST, history, history_);
  el_set(editor_, EL_SIGNAL, 1);
  el_set(editor_, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(editor_, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
  on_interrupt([](int) { interrupted = true; });
}

LineEditor::~LineEditor() {
  on_interrupt(SIG_DFL);
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::read_message() {
  take_interrupt();
  std::string message;
  for (prompt_ = "> ";; prompt_ = ". ") {
    int count = 0;
    const char* typed = el_gets(editor_, &count);
    if (take_interrupt()) {
      fmt::print(stderr, "\nUse Ctrl-D or /exit to leave.\n");
      return "";
    }
    if (typed == nullptr) {
      fmt::print(stderr, "\n");
      return std::nullopt;
    }
    std::string line = typed;
    if (line.ends_with('\n')) line.pop_back();
    if (HistEvent event; !line.empty()) history(history_, &event, H_ENTER, line.c_str());
    message += line;
    if (!line.ends_with('\\')) return message;
    message.back() = '\n';
  }
}

}  // namespace hearth
