#include "model/split/tensor_group.h"

#include <algorithm>
#include <chrono>
#include <mutex>

#include "base/error.h"
#include "base/thread_pool.h"
#include "device/collective.h"
#include "model/split/together.h"

namespace hearth {
namespace {

class TensorGroup final : public Together<Executable> {
 public:
  TensorGroup(std::span<Device* const> devices, std::vector<Program> shards, const Capacity& capacity)
      : link_(devices.back()->link()), threads_(link_ ? 1 : static_cast<int>(shards.size())) {
    const auto ends = link_ ? std::vector{link_} : link_threads(static_cast<int>(shards.size()));
    for (size_t rank = 0; rank < ends.size(); ++rank) shards[rank].collective = ends[rank];
    link_ = ends[0];
    members_.resize(shards.size());
    for_each_rank([&](int rank) { members_[rank] = devices[rank]->load(std::move(shards[rank]), capacity); });
  }

  void run(int stage, const Step& step, Exchange& exchange) override {
    Step quiet = step;
    for (Span& span : quiet.spans) span.return_logits = false;
    try {
      for_each_rank([&](int rank) { members_[rank]->run(stage, rank == 0 ? step : quiet, exchange); });
    } catch (...) {
      link_->abandon();  // other processes would wait for this one's part for ever
      throw;
    }
  }

  StepResult collect() override {
    for (size_t rank = 1; rank < members_.size(); ++rank) members_[rank]->collect();
    return members_[0]->collect();
  }

 private:
  // The ranks wait for each other, so each has a thread. Those in other processes only have to be told first.
  void for_each_rank(const std::function<void(int)>& act) {
    const int ranks = static_cast<int>(members_.size());
    if (threads_.size() < ranks) {
      for (int rank = ranks; rank-- > 0;) act(rank);
      return;
    }
    std::exception_ptr cause;
    std::once_flag first;
    threads_.run(ranks, [&](int rank, int /*thread*/) {
      try {
        act(rank);
      } catch (...) {
        std::call_once(first, [&] { cause = std::current_exception(); });
        link_->abandon();
      }
    });
    if (cause) std::rethrow_exception(cause);
  }

  std::shared_ptr<Collective> link_;
  ThreadPool threads_;
};

}  // namespace

std::unique_ptr<Executable> load_tensor_group(std::span<Device* const> devices, std::vector<Program> shards,
                                              const Capacity& capacity) {
  return std::make_unique<TensorGroup>(devices, std::move(shards), capacity);
}

double time_gather(std::span<Device* const> devices) {
  constexpr int kWidth = 4096, kGathers = 7, kRounds = 9;
  const int ranks = static_cast<int>(devices.size());
  std::vector<Program> shards(
      ranks, {.values = std::vector<ValueShape>(kGathers + 1, {kWidth}), .stages = {{.imports = {0}}}});
  for (int rank = 0; rank < ranks; ++rank) {
    shards[rank].rank = rank;
    for (int id = 0; id < kGathers; ++id) {
      shards[rank].stages[0].ops.emplace_back(
          Gather{{{{id, 0, kWidth}, {id + 1, 0, kWidth}, std::vector(ranks, kWidth), true}}});
    }
  }
  shards[0].stages[0].exports = {kGathers};
  TensorGroup group(devices, std::move(shards), {.step_tokens = kPageTokens, .context = kPageTokens, .pages = 1});

  std::vector<double> seconds;
  for (int round = 1; round <= kRounds; ++round) {
    Exchange exchange(kGathers + 1);
    exchange[0].assign(kWidth, static_cast<float>(round));
    const auto start = std::chrono::steady_clock::now();
    group.run(0, {{{.role = Role::generated, .tokens = {0}, .pages = {0}}}}, exchange);
    seconds.push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kGathers);
    auto expected = static_cast<float>(round);
    for (int i = 0; i < kGathers; ++i) {
      const float each = expected;
      for (int rank = 1; rank < ranks; ++rank) expected += each;
    }
    if (std::ranges::count(exchange[kGathers], expected) != kWidth) fail("the devices do not see each other's results");
  }
  return std::ranges::min(seconds);  // other programs only ever add time
}

}  // namespace hearth
