#pragma once

#include <vector>

#include "device/program.h"
#include "device/step.h"

namespace hearth {

// The books of a device's rollback. A span with guesses leaves the stored state as it was after its first token, and
// what the guesses would add to it in a log. The ones that are kept are replayed at the start of the next span.
class Rollback {
 public:
  Rollback(const Program& program, int sequences);

  void commit(int sequence, int kept_guesses);
  // How many entries of its log the sequence's stored state lacks.
  int owed(int sequence) const { return sequences_[sequence].owed; }
  int owed(const Span& span) const { return span.position == 0 ? 0 : owed(span.sequence); }

  void stage_has_run(int stage, const Step& step);

 private:
  struct Books {
    int guessed = 0;
    int owed = 0;
  };

  int last_stage_with_state_ = -1;
  std::vector<Books> sequences_;
};

}  // namespace hearth
