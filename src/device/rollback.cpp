#include "device/rollback.h"

#include <algorithm>

#include "base/error.h"

namespace hearth {

Rollback::Rollback(const Program& program, int sequences) : sequences_(sequences) {
  for (int stage = 0; stage < std::ssize(program.stages); ++stage) {
    const Stage& each = program.stages[stage];
    if (!each.drafts && std::ranges::any_of(each.ops, has_state)) last_stage_with_state_ = stage;
  }
}

void Rollback::commit(int sequence, int kept_guesses) {
  if (last_stage_with_state_ < 0) return;
  Books& books = sequences_.at(sequence);
  if (kept_guesses < 0 || kept_guesses > books.guessed) {
    fail("sequence {} keeps {} guesses, but it made {}", sequence, kept_guesses, books.guessed);
  }
  books = {.owed = kept_guesses};
}

void Rollback::stage_has_run(int stage, const Step& step) {
  if (stage != last_stage_with_state_) return;
  for (const Span& span : step.spans) sequences_[span.sequence] = {.guessed = span.guesses};
}

}  // namespace hearth
