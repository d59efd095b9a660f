#pragma once

#include <compare>
#include <cstdint>

namespace hearth::cuda {

// A step runs as one or more passes over a stage. A token's role decides which kind it is in.
enum class PassKind : uint8_t {
  generated,  // up to kNarrowRows tokens, of any sequences, through every operation
  prompt,     // one span, through the operations that have a row for every token
  tail,       // up to kNarrowRows outputs of the prompt pass before it, through the other operations
};

struct Pass {
  int stage = 0;
  PassKind kind = PassKind::generated;
  int rows = 1;
  int table = 0;                  // which of the two step tables in host memory it reads
  int first_row = 0;              // of a tail, in its prompt pass
  bool guesses = false;           // a span has some, or replays some
  bool spans = false;             // a sequence has several of its rows; not set for prompts
  bool whole_vocabulary = false;  // as the step's

  auto operator<=>(const Pass&) const = default;
};

}  // namespace hearth::cuda
