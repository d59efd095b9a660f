#include "engine/engine.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <thread>
#include <utility>

#include "engine/batcher.h"
#include "engine/slot_file.h"

namespace hearth {

// The one thread that uses the runner, and the hand-over to it and from it.
class Engine::Thread {
 public:
  Thread(std::unique_ptr<Runner> runner, const SamplingSettings& defaults, const EngineSettings& settings)
      : shape(narrowed(runner->shape(), settings.context)),
        defaults(defaults.or_else(built_in_sampling())),
        settings(settings),
        runner_(std::move(runner)),
        tree_(*runner_),
        slots_(tree_),
        batcher_(tree_, slots_, this->settings.drafting),
        statuses_(slots_.statuses()),
        thread_([this](const std::stop_token& stop) { serve(stop); }) {}

  ~Thread() {
    const std::lock_guard lock(mutex_);
    for (const auto& job : jobs_) job->cancel();
  }

  void add(const std::shared_ptr<Job>& job) {
    auto answer = std::make_unique<Answer>(job, shape, settings);
    const std::lock_guard lock(mutex_);
    forget_ended_jobs();
    if (std::ssize(jobs_) >= kMaxQueued + shape.capacity.running) {
      throw QueueFull(fmt::format("{} requests are already waiting", kMaxQueued));
    }
    jobs_.push_back(job);
    arrivals_.push_back(std::move(answer));
    changed_.notify_one();
  }

  // Runs `work` on the thread while no request runs, and waits for it.
  void between_requests(int slot, const std::function<void(PrefixTree&, Slots::Slot&)>& work) {
    if (slot < 0 || slot >= shape.capacity.running)
      fail("there is no slot {}: there are {}", slot, shape.capacity.running);
    // Kept in the future, an error could be freed by the engine's thread, in a way that ThreadSanitizer cannot follow.
    std::exception_ptr error;
    std::packaged_task<void()> task([&] {
      try {
        error = failure_;
        if (!error) work(tree_, slots_[slot]);
      } catch (...) {
        error = std::current_exception();
      }
    });
    std::future<void> done = task.get_future();
    {
      const std::lock_guard lock(mutex_);
      tasks_.push_back(std::move(task));
      changed_.notify_one();
    }
    done.get();
    if (error) std::rethrow_exception(error);
  }

  // Only within between_requests().
  SlotOwner owner(std::string_view model) {
    if (!fingerprint_) fingerprint_ = cache_fingerprint(tree_);
    return {model, *fingerprint_};
  }

  // A caller that has seen its answer end expects these to show it, so they wait for the step's last results.
  std::pair<std::vector<SlotStatus>, EngineMetrics> report() {
    const std::lock_guard results(results_mutex_);
    const std::lock_guard lock(mutex_);
    forget_ended_jobs();
    EngineMetrics metrics = metrics_;
    metrics.running = static_cast<int>(std::ranges::count(statuses_, true, &SlotStatus::busy));
    metrics.waiting = std::max(static_cast<int>(jobs_.size()) - metrics.running, 0);
    return {statuses_, metrics};
  }

  const RunnerShape shape;
  const SamplingSettings defaults;
  const EngineSettings settings;

 private:
  static RunnerShape narrowed(RunnerShape shape, int context) {
    if (context > 0) shape.capacity.context = std::min(shape.capacity.context, context);
    return shape;
  }

  void forget_ended_jobs() {
    std::erase_if(jobs_, [](const auto& job) { return !job->wants_tokens(); });
  }

  void serve(const std::stop_token& stop) {
    while (take_work(stop)) {
      try {
        if (!failure_) advance();
      } catch (...) {
        failure_ = std::current_exception();
      }
      // A device that has failed is in no known state, so its error answers every later request too.
      if (failure_) slots_.abort_all(failure_);
      if (!slots_.running().empty()) continue;
      for (auto& task : std::exchange(due_, {})) task();
    }
  }

  // Waits until there is something to do; false once the engine is to end.
  bool take_work(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    const bool has_work = changed_.wait(lock, stop, [&] {
      forget_ended_jobs();
      return !arrivals_.empty() || !tasks_.empty() || !slots_.running().empty() || slots_.waiting() > 0;
    });
    for (auto& answer : std::exchange(arrivals_, {})) slots_.add(std::move(answer));
    std::ranges::move(std::exchange(tasks_, {}), std::back_inserter(due_));
    return has_work;
  }

  void advance() {
    slots_.retire();
    if (due_.empty()) slots_.admit();
    publish();
    batcher_.advance();
    const std::lock_guard lock(results_mutex_);
    batcher_.hand_back();
    slots_.retire();
    publish();
  }

  void publish() {
    const std::lock_guard lock(mutex_);
    statuses_ = slots_.statuses();
    metrics_ = batcher_.metrics();
  }

  // The thread's own.
  std::unique_ptr<Runner> runner_;
  PrefixTree tree_;
  Slots slots_;
  Batcher batcher_;
  std::vector<std::packaged_task<void()>> due_;
  std::optional<uint64_t> fingerprint_;
  std::exception_ptr failure_;

  std::mutex results_mutex_;  // held while a step's results reach the callers; taken before `mutex_`
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<std::shared_ptr<Job>> jobs_;  // all that have not ended
  std::vector<std::unique_ptr<Answer>> arrivals_;
  std::vector<std::packaged_task<void()>> tasks_;
  std::vector<SlotStatus> statuses_;
  EngineMetrics metrics_;

  std::jthread thread_;  // last, so that it ends before what it uses
};

Engine::Engine(std::unique_ptr<Runner> runner, const SamplingSettings& defaults, const EngineSettings& settings) {
  check_sampling(defaults);
  thread_ = std::make_unique<Thread>(std::move(runner), defaults, settings);
}

Engine::~Engine() = default;

Generation Engine::start(TokenRequest request) {
  auto job =
      std::make_shared<Job>(std::move(request), thread_->defaults, thread_->shape, thread_->settings.context_shift);
  thread_->add(job);
  return Generation(std::move(job));
}

int Engine::context() const { return thread_->shape.capacity.context; }
int Engine::vocabulary() const { return thread_->shape.vocabulary; }
int Engine::embedding_width() const { return thread_->shape.embedding; }
const SamplingSettings& Engine::defaults() const { return thread_->defaults; }
std::vector<SlotStatus> Engine::slots() const { return thread_->report().first; }
EngineMetrics Engine::metrics() const { return thread_->report().second; }

const std::vector<DeviceMemory>& Engine::memory() const { return thread_->shape.memory; }

bool Engine::drafts() const {
  const DraftPolicy& policy = thread_->settings.drafting;
  return thread_->shape.capacity.guesses > 0 && policy.most != 0 &&
         (policy.match_suffixes || thread_->shape.has_drafter);
}

SlotFile Engine::save_slot(int slot, const std::filesystem::path& path, std::string_view model) {
  SlotFile file;
  thread_->between_requests(slot, [&](PrefixTree& tree, const Slots::Slot& saved) {
    file = write_slot_file(path, thread_->owner(model), tree, saved.tokens);
  });
  return file;
}

SlotFile Engine::restore_slot(int slot, const std::filesystem::path& path, std::string_view model) {
  RestoredSlot restored;
  thread_->between_requests(slot, [&](PrefixTree& tree, Slots::Slot& filled) {
    restored = read_slot_file(path, thread_->owner(model), tree);
    filled.tokens = restored.tokens;
  });
  if (!restored.is_cached && !restored.tokens.empty()) {
    start({.prompt = restored.tokens, .max_tokens = 0, .checkpoints = restored.checkpoints, .slot = slot}).next();
  }
  return {static_cast<int>(restored.tokens.size()), restored.bytes};
}

int Engine::erase_slot(int slot) {
  std::vector<Token> tokens;
  thread_->between_requests(slot, [&](PrefixTree& tree, Slots::Slot& erased) {
    tokens = std::exchange(erased.tokens, {});
    tree.forget(tokens);
  });
  return static_cast<int>(tokens.size());
}

}  // namespace hearth
