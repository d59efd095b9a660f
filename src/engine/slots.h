#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "engine/answer.h"

namespace hearth {

// Which requests run and which wait. A request starts when its prompt fits beside the others; if the answers then
// outgrow the cache together, the newest goes back to wait, and later goes on where it was.
class Slots {
 public:
  struct Slot {
    Answer* answer = nullptr;
    SlotStatus status;          // of the running request, or the last
    std::vector<Token> tokens;  // that the last one left in the cache
  };

  explicit Slots(PrefixTree& tree);

  const std::vector<std::unique_ptr<Answer>>& running() const { return running_; }  // oldest first
  size_t waiting() const { return waiting_.size(); }
  Slot& operator[](int slot) { return slots_[slot]; }
  std::vector<SlotStatus> statuses() const;

  void add(std::unique_ptr<Answer> answer);

  // Lets go of the requests that have ended and have no span outstanding, and shifts those that filled the context.
  void retire();
  void admit();
  void set_newest_aside();
  void note_progress() { may_admit_ = true; }  // of a prompt, for which others may wait

  // Those that no running request may claim.
  int spare_window_pages() const;

  void abort_all(const std::exception_ptr& error);

 private:
  int free_slot(int wanted) const;
  bool awaits_a_prompt(const Answer& answer, int cached);
  bool fits(const Answer& answer, const Prefix& cached) const;
  std::unique_ptr<Answer> vacate(size_t index);

  PrefixTree& tree_;
  std::vector<Slot> slots_;
  std::vector<std::unique_ptr<Answer>> running_;
  std::deque<std::unique_ptr<Answer>> waiting_;
  int64_t requests_ = 0;
  bool may_admit_ = false;  // something has changed since the last try
};

}  // namespace hearth
