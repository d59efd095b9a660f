#include "device/collective.h"

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include "base/error.h"

namespace hearth {
namespace {

constexpr uint64_t kAbandoned = uint64_t{1} << 63;
constexpr auto kSpin = std::chrono::milliseconds(1);  // waking a thread costs more than most waits

struct Meeting {
  std::array<std::vector<const void*>, 2> shown;  // a rank is at most one exchange ahead of the others
  std::atomic<uint64_t> arrivals{0};
};

class ThreadLink final : public Collective {
 public:
  ThreadLink(std::shared_ptr<Meeting> meeting, int rank) : meeting_(std::move(meeting)), rank_(rank) {}

  bool shares_memory() const override { return true; }

  std::vector<const void*> exchange(const void* mine, std::span<const size_t> /*sizes*/) override {
    std::vector<const void*>& shown = meeting_->shown[exchanges_ % 2];
    std::atomic<uint64_t>& arrivals = meeting_->arrivals;
    shown[rank_] = mine;
    const uint64_t everyone = ++exchanges_ * shown.size();
    uint64_t seen = ++arrivals;
    if (seen == everyone) arrivals.notify_all();
    for (const auto start = std::chrono::steady_clock::now(); seen < everyone; seen = arrivals) {
      std::chrono::steady_clock::now() - start < kSpin ? std::this_thread::yield() : arrivals.wait(seen);
    }
    if (seen >= kAbandoned) fail("another device of the tensor split has failed");
    return shown;
  }

  void abandon() override {
    meeting_->arrivals |= kAbandoned;
    meeting_->arrivals.notify_all();
  }

 private:
  std::shared_ptr<Meeting> meeting_;
  int rank_;
  uint64_t exchanges_ = 0;
};

}  // namespace

std::vector<std::shared_ptr<Collective>> link_threads(int ranks) {
  const auto meeting = std::make_shared<Meeting>();
  meeting->shown.fill(std::vector<const void*>(ranks));
  std::vector<std::shared_ptr<Collective>> ends;
  ends.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) ends.push_back(std::make_shared<ThreadLink>(meeting, rank));
  return ends;
}

}  // namespace hearth
