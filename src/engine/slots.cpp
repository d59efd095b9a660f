#include "engine/slots.h"

#include <algorithm>
#include <utility>

namespace hearth {
namespace {

constexpr int kGrowthPages = 2;  // left free for each running answer when another starts

}  // namespace

Slots::Slots(PrefixTree& tree) : tree_(tree), slots_(tree.shape().capacity.running) {}

std::vector<SlotStatus> Slots::statuses() const {
  std::vector<SlotStatus> all;
  for (const Slot& slot : slots_) {
    all.push_back(slot.status);
    if (slot.answer != nullptr) all.back().generated_tokens = slot.answer->generated();
  }
  return all;
}

void Slots::add(std::unique_ptr<Answer> answer) {
  waiting_.push_back(std::move(answer));
  may_admit_ = true;
}

void Slots::retire() {
  for (size_t index = running_.size(); index-- > 0;) {
    const Answer& answer = *running_[index];
    if (answer.outstanding() > 0) continue;
    if (!answer.job().wants_tokens()) {
      vacate(index);
    } else if (answer.generated() > 0 && answer.has_filled_context()) {
      waiting_.push_front(vacate(index));
      waiting_.front()->shift();
    }
  }
  may_admit_ |= std::erase_if(waiting_, [](const auto& answer) { return !answer->job().wants_tokens(); }) > 0;
}

// One that lacks only memory holds up those behind it, or it might never start.
void Slots::admit() {
  if (!std::exchange(may_admit_, false) || waiting_.empty()) return;
  for (const auto& answer : running_) answer->cache().settle();
  for (auto next = waiting_.begin(); next != waiting_.end() && running_.size() < slots_.size();) {
    Answer& answer = **next;
    const Job& job = answer.job();
    const int slot = free_slot(job.request().slot);
    const Prefix cached = slot < 0 ? Prefix{} : tree_.resumable(answer.reusable());
    if (slot < 0 || awaits_a_prompt(answer, cached.length)) {
      ++next;
      continue;
    }
    if (!running_.empty() && !fits(answer, cached)) return;
    answer.enter(tree_, slot);
    slots_[slot] = {&answer,
                    {.busy = true,
                     .request = requests_++,
                     .prompt_tokens = static_cast<int>(job.request().prompt.size()),
                     .token_limit = job.token_limit(),
                     .sampling = job.settings()}};
    running_.push_back(std::move(*next));
    next = waiting_.erase(next);
  }
}

void Slots::set_newest_aside() {
  waiting_.push_front(vacate(running_.size() - 1));
  may_admit_ = running_.empty();
}

int Slots::spare_window_pages() const {
  int spare = tree_.shape().capacity.window_pages;
  for (const auto& answer : running_) spare -= answer->window_pages();
  return spare;
}

void Slots::abort_all(const std::exception_ptr& error) {
  for (const auto& answer : running_) answer->job().abort(error);
  for (const auto& answer : waiting_) answer->job().abort(error);
  running_.clear();
  waiting_.clear();
  std::ranges::fill(slots_, Slot{});
}

// The lowest, so that a lone client always has slot 0 and the others' state is never touched.
int Slots::free_slot(int wanted) const {
  if (wanted >= 0) return slots_[wanted].answer == nullptr ? wanted : -1;
  return static_cast<int>(std::ranges::find(slots_, nullptr, &Slot::answer) - slots_.begin());
}

// A prompt is processed once, also when several that share it arrive together.
bool Slots::awaits_a_prompt(const Answer& answer, int cached) {
  for (const auto& other : running_) {
    if (other->generated() > 0 || !other->is_catching_up()) continue;
    const int shared = shared_length(answer.reusable(), other->tokens());
    if (shared < cached + kPageTokens || other->cache().published() >= shared) continue;
    other->await(shared);
    return true;
  }
  return false;
}

bool Slots::fits(const Answer& answer, const Prefix& cached) const {
  const auto whole = std::span(cached.nodes).first(cached.length / kPageTokens);
  const auto in_use = std::ranges::count_if(whole, [](const PrefixNode* node) { return node->page.pinned(); });
  const auto needed = pages_for(static_cast<int>(answer.tokens().size())) - in_use + 1;  // one to copy from
  return needed + kGrowthPages * std::ssize(running_) <= tree_.store().available(Unit::page) &&
         answer.window_pages() <= spare_window_pages();
}

std::unique_ptr<Answer> Slots::vacate(size_t index) {
  std::unique_ptr<Answer> answer = std::move(running_[index]);
  running_.erase(running_.begin() + static_cast<ptrdiff_t>(index));
  Slot& slot = slots_[answer->cache().sequence()];
  slot.answer = nullptr;
  slot.status.busy = false;
  slot.status.generated_tokens = answer->generated();
  slot.tokens.assign(answer->cache().tokens().begin(), answer->cache().tokens().end());
  answer->leave();
  may_admit_ = true;
  return answer;
}

}  // namespace hearth
