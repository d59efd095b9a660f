#pragma once

#include <histedit.h>

#include <optional>
#include <string>
#include <string_view>

namespace hearth {

bool input_is_terminal();

// Writes a model's text to standard output at once. A terminal gets no control characters but tabs and newlines.
void print_text(std::string_view text);

// Reads messages with line editing and a history that is never saved. While it exists, Ctrl-C only sets a flag.
class LineEditor {
 public:
  LineEditor();
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;
  ~LineEditor();

  // A line that ends in a backslash goes on in the next. Empty after Ctrl-C; nothing at the end of input.
  std::optional<std::string> read_message();

 private:
  EditLine* editor_;
  History* history_;
  const char* prompt_ = "";
};

// Whether Ctrl-C was pressed since the last call.
bool take_interrupt();

}  // namespace hearth
