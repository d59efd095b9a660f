#pragma once

#include <histedit.h>

#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

#include "base/process.h"

namespace hearth {

bool input_is_terminal();

// Writes a model's text at once. A terminal gets no control characters but tabs and newlines.
void print_text(std::string_view text, std::FILE* stream = stdout);

struct ThoughtStyle {
  std::FILE* stream = nullptr;        // null: thoughts are hidden
  std::string_view opening, closing;  // a line each
  Colours colours = Colours::automatic;
};

// Prints the text of one answer on standard output, and its thoughts dimmed between two lines.
class AnswerPrinter {
 public:
  explicit AnswerPrinter(const ThoughtStyle& style) : style_(style) {}

  void print_thought(std::string_view text);
  void print_answer(std::string_view text);
  void finish();  // ends the last line

 private:
  void print_dimmed(std::string_view text);
  void close_thought();

  ThoughtStyle style_;
  bool thinking_ = false;
  bool at_line_start_ = true;  // of a thought
};

// Reads lines, with a history that is never saved. While it exists, Ctrl-C on a terminal only sets a flag.
class LineEditor {
 public:
  explicit LineEditor(bool editing);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // Nothing at the end of input, or after Ctrl-C.
  std::optional<std::string> read_line(const char* prompt);

 private:
  EditLine* editor_;
  History* history_;
  const char* prompt_ = "";
};

// Whether Ctrl-C was pressed since the last call.
bool take_interrupt();

}  // namespace hearth
