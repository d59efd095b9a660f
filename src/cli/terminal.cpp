#include "cli/terminal.h"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <clocale>
#include <csignal>
#include <iostream>
#include <utility>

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

void print_text(std::string_view text, std::FILE* stream) {
  fmt::print(stream, "{}", isatty(fileno(stream)) != 0 ? without_controls(text) : text);
  std::fflush(stream);
}

void AnswerPrinter::print_thought(std::string_view text) {
  if (style_.stream == nullptr || text.empty()) return;
  if (!std::exchange(thinking_, true)) print_dimmed(fmt::format("{}\n", style_.opening));
  print_dimmed(text);
}

void AnswerPrinter::print_answer(std::string_view text) {
  if (text.empty()) return;
  close_thought();
  print_text(text);
}

void AnswerPrinter::finish() {
  close_thought();
  print_text("\n");
}

// Each piece restores the colour, so that no way of ending the program leaves the terminal dim.
void AnswerPrinter::print_dimmed(std::string_view text) {
  const bool colours = uses_colours(style_.colours, fileno(style_.stream));
  if (colours) std::fputs("\x1B[2m", style_.stream);
  print_text(text, style_.stream);
  if (colours) std::fputs("\x1B[0m", style_.stream);
  std::fflush(style_.stream);
  at_line_start_ = text.ends_with('\n');
}

void AnswerPrinter::close_thought() {
  if (std::exchange(thinking_, false))
    print_dimmed(fmt::format("{}{}\n\n", at_line_start_ ? "" : "\n", style_.closing));
}

bool take_interrupt() { return interrupted.exchange(false); }

LineEditor::LineEditor(bool editing) : history_(history_init()) {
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
  el_set(editor_, EL_EDITMODE, editing ? 1 : 0);
  if (input_is_terminal()) on_interrupt([](int) { interrupted = true; });
}

LineEditor::~LineEditor() {
  on_interrupt(SIG_DFL);
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::read_line(const char* prompt) {
  if (!input_is_terminal()) {  // libedit would take CRLF for two lines
    std::string line;
    if (!std::getline(std::cin, line)) return std::nullopt;
    if (line.ends_with('\r')) line.pop_back();
    return line;
  }
  take_interrupt();
  prompt_ = prompt;
  int count = 0;
  const char* typed = el_gets(editor_, &count);
  if (typed == nullptr) {
    if (!interrupted) fmt::print(stderr, "\n");
    return std::nullopt;
  }
  std::string line = typed;
  if (line.ends_with('\n')) line.pop_back();
  if (HistEvent event; !line.empty()) history(history_, &event, H_ENTER, line.c_str());
  return line;
}

}  // namespace hearth
