#pragma once

#include <span>

#include "device/cuda/workspace.h"

namespace hearth::cuda {

// The tokens of a span that one pass takes, and where their rows are in the step.
struct Piece {
  const Span* span = nullptr;
  int index = 0;  // of the span
  int first = 0;
  int count = 0;
  int first_row = 0;     // of the span's first token, among all rows
  int first_output = 0;  // of the span's first output, among the outputs
  int replayed = 0;      // as RowInfo's, for the span's first piece

  // The index among the span's outputs of the piece's token i; negative if it is none.
  int output_of(int i) const { return first + i - (static_cast<int>(span->tokens.size()) - span->outputs); }
};

// Writes the table of arguments.h. A span's picks go to `first_pick` plus kNarrowRows times its index.
void write_step_table(const Workspace& workspace, std::span<const Piece> pieces, int first_pick, int* table);

}  // namespace hearth::cuda
