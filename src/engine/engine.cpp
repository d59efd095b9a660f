#include "engine/engine.h"

#include <fmt/format.h>

#include <thread>

#include "engine/answer.h"

namespace hearth {

class Engine::Scheduler {
 public:
  Scheduler(std::unique_ptr<Runner> runner, const SamplingSettings& defaults)
      : shape(runner->shape()),
        defaults(defaults.or_else(built_in_sampling())),
        runner_(std::move(runner)),
        stepper_(*runner_),
        thread_([this](const std::stop_token& stop) { serve(stop); }) {}

  ~Scheduler() {
    const std::lock_guard lock(mutex_);
    for (const auto& job : jobs_) job->cancel();
  }

  void add(std::shared_ptr<Job> job) {
    const std::lock_guard lock(mutex_);
    if (jobs_.size() > kMaxQueued) {
      // Requests that were cancelled while they waited hold no place.
      std::erase_if(jobs_, [](const auto& queued) { return !queued->wants_tokens(); });
      if (jobs_.size() > kMaxQueued) throw QueueFull(fmt::format("{} requests are already waiting", kMaxQueued));
    }
    jobs_.push_back(std::move(job));
    arrived_.notify_one();
  }

  const RunnerShape shape;
  const SamplingSettings defaults;

 private:
  std::shared_ptr<Job> next_job(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    const bool found = arrived_.wait(lock, stop, [&] {
      while (!jobs_.empty() && !jobs_.front()->wants_tokens()) jobs_.pop_front();
      return !jobs_.empty();
    });
    return found ? jobs_.front() : nullptr;
  }

  void serve(const std::stop_token& stop) {
    // A device that has failed is in no known state, so its error answers every later request too.
    std::exception_ptr failure;
    while (const std::shared_ptr<Job> job = next_job(stop)) {
      try {
        if (!failure) answer(*job, stepper_, shape);
      } catch (...) {
        failure = std::current_exception();
      }
      if (failure) job->abort(failure);
    }
  }

  std::unique_ptr<Runner> runner_;
  Stepper stepper_;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<std::shared_ptr<Job>> jobs_;  // the running one first
  std::jthread thread_;                    // last, so that it ends before what it uses
};

Engine::Engine(std::unique_ptr<Runner> runner, const SamplingSettings& defaults, const EngineSettings& /*settings*/) {
  check_sampling(defaults);
  scheduler_ = std::make_unique<Scheduler>(std::move(runner), defaults);
}

Engine::~Engine() = default;

Generation Engine::start(TokenRequest request) {
  auto job = std::make_shared<Job>(std::move(request), scheduler_->defaults, scheduler_->shape);
  scheduler_->add(job);
  return Generation(std::move(job));
}

int Engine::context() const { return scheduler_->shape.capacity.context; }
int Engine::vocabulary() const { return scheduler_->shape.vocabulary; }
const SamplingSettings& Engine::defaults() const { return scheduler_->defaults; }

}  // namespace hearth
