// Times the parts that `hearth bench` cannot show alone, as Markdown tables.
//
//     hearth_parts sampling
//     hearth_parts products [TYPE...]
//     hearth_parts steps MODEL THREADS
//     hearth_parts slow-core MODEL THREADS
//     hearth_parts meetings THREADS MODEL...

#include <fmt/format.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <ctime>
#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/log.h"
#include "base/thread_pool.h"
#include "device/cpu/cpu_device.h"
#include "device/pick.h"
#include "model/load.h"
#include "model/random/random_tensor.h"
#include "model/staged_runner.h"

namespace hearth {
namespace {

using Clock = std::chrono::steady_clock;

// In this thread's CPU time, which other programs disturb less than the clock.
template <class Work>
double seconds_of(const Work& work) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
  };
  const double start = now();
  work();
  return now() - start;
}

template <class Round>
double median_of(int rounds, const Round& round) {
  std::vector<double> seconds(rounds);
  std::ranges::generate(seconds, round);
  std::ranges::sort(seconds);
  return seconds[rounds / 2];
}

void time_sampling() {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 2);
  std::vector<float> logits(250'000);
  for (float& logit : logits) logit = normal(random);
  const std::vector<float> flat = logits;
  // As after a real model: a few likely tokens above a wide floor.
  for (int rank = 0; rank < 12; ++rank) logits[random() % logits.size()] = static_cast<float>(22 - rank);
  std::vector<Token> recent(64);
  for (Token& token : recent) token = static_cast<Token>(random() % logits.size());

  const std::pair<const char*, Sampling> cases[] = {
      {"greedy", {}},
      {"top-k 20", {.temperature = 0.8F, .top_k = 20}},
      {"top-k 20, presence penalty", {.temperature = 0.8F, .top_k = 20, .presence_penalty = 1.5F, .recent = recent}},
      {"top-k 40, top-p, min-p", {.temperature = 0.8F, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F}},
      {"top-p alone", {.temperature = 0.8F, .top_p = 0.95F}},
      {"temperature alone", {.temperature = 1}}};
  fmt::print("| Sampling over 250,000 logits | µs | With no likely token |\n|---|--:|--:|\n");
  std::vector<float> copy;
  for (const auto& each : cases) {
    const auto microseconds = [&](const std::vector<float>& given) {
      int position = 0;
      return 1e6 * median_of(201, [&] {
               copy = given;
               return seconds_of([&] { pick_token(copy, each.second, ++position); });
             });
    };
    fmt::print("| {} | {:.0f} | {:.0f} |\n", each.first, microseconds(logits), microseconds(flat));
  }
}

// Billions of weights a second, for each token.
double product_rate(const Tensor& weight, int tokens, size_t memory = 0, double* load_seconds = nullptr) {
  const auto columns = static_cast<int>(weight.columns);
  const auto rows = static_cast<int>(weight.rows);
  const Linear op{{0, 0, columns}, {}, {{.main = {weight}, .out = {1, 0, rows}}}};
  std::unique_ptr<Executable> executable;
  const double loading = seconds_of([&] {
    executable =
        make_cpu_device({1, memory})->load({{{columns}, {rows}}, {}, {{{0}, {op}, {}}}}, {.step_tokens = tokens});
  });
  if (load_seconds != nullptr) *load_seconds = loading;
  const Step step{{{.tokens = std::vector<Token>(tokens)}}};
  Exchange exchange{std::vector<float>(static_cast<size_t>(tokens) * columns, 0.5F)};
  const double seconds = median_of(7, [&] { return seconds_of([&] { executable->run(0, step, exchange); }); });
  return static_cast<double>(weight.rows * columns) * tokens / seconds * 1e-9;
}

void time_products(const std::vector<std::string_view>& names) {
  const CpuCeilings ceilings = measure_cpu_ceilings({.threads = 1});
  fmt::print("One thread reads {:.1f} GB/s and reaches {:.0f} GOP/s.\n\n", ceilings.read_bytes_per_second * 1e-9,
             ceilings.int8_ops_per_second * 1e-9);
  fmt::print(
      "| Type | 1 token, GB/s | 8 tokens, in steps | 256 tokens, GOP/s | Memory short, GB/s | Not resident, GB/s | "
      "Load, GB/s |\n");
  fmt::print("|---|--:|--:|--:|--:|--:|--:|\n");
  for (const WeightInfo& info : weight_types()) {
    if (!names.empty() && std::ranges::count(names, info.name) == 0) continue;
    const double bytes = static_cast<double>(info.block_bytes) / info.block_weights;
    const Tensor large = random_tensor("large", info.type, 2048, static_cast<int>(2000 / bytes) * 32);  // 128 MB
    const Tensor small = random_tensor("small", info.type, 2048, 2048);
    double loading = 0;
    const double single = product_rate(large, 1, 0, &loading);
    fmt::print("| {} | {:.1f} | {:.2f} | {:.0f} | {:.1f} | {:.1f} | {:.1f} |\n", info.name, single * bytes,
               8 * single / product_rate(large, 8), 2 * product_rate(small, 256),
               product_rate(large, 1, large.bytes() * 11 / 10) * bytes, product_rate(small, 1, 1) * bytes,
               static_cast<double>(large.bytes()) / loading * 1e-9);
  }
}

// Steps with one token each of several sequences, and logits and a pick for each.
class Steps {
 public:
  static constexpr int kMost = 16;
  static constexpr int kRounds = 11;

  Steps(const std::string& source, int threads)
      : runner_(make_staged_runner(build_model(open_model(source)), {},
                                   {kMost, kMost, kMost, kPageTokens, kMost, kMost},
                                   {make_cpu_device(threads), nullptr})) {}

  double seconds(int tokens) {
    int position = 0;
    return median_of(kRounds, [&] {
      Step step;
      for (int sequence = 0; sequence < tokens; ++sequence) {
        step.spans.push_back({.sequence = sequence,
                              .position = position,
                              .role = Role::generated,
                              .tokens = {position * kMost + sequence},
                              .pages = {sequence},
                              .window_pages = {sequence},
                              .outputs = 1,
                              .sampling = Sampling{}});
      }
      ++position;
      const auto start = Clock::now();
      runner_->submit(step);
      runner_->collect();
      return std::chrono::duration<double>(Clock::now() - start).count();
    });
  }

 private:
  std::unique_ptr<Runner> runner_;
};

void time_steps(const std::string& source, int threads) {
  Steps steps(source, threads);
  fmt::print("| Tokens in a step | ms | Single steps |\n|--:|--:|--:|\n");
  double single = 0;
  for (const int tokens : {1, 2, 3, 4, 6, 8, Steps::kMost}) {
    const double seconds = steps.seconds(tokens);
    if (tokens == 1) single = seconds;
    fmt::print("| {} | {:.1f} | {:.2f} |\n", tokens, seconds * 1e3, seconds / single);
  }
}

// How often a generated token makes the threads wait for each other, and how much of its time only one of them works.
void count_meetings(int threads, std::span<const std::string_view> sources) {
  fmt::print("| Model | Meetings | Step, ms | On one thread, ms | Share |\n|---|--:|--:|--:|--:|\n");
  for (const std::string_view source : sources) {
    Steps steps(std::string(source), threads);
    steps.seconds(1);
    ThreadPool::Tally tally;
    ThreadPool::tally = &tally;
    const auto start = Clock::now();
    steps.seconds(1);
    const double step = std::chrono::duration<double>(Clock::now() - start).count() / Steps::kRounds;
    ThreadPool::tally = nullptr;
    const double serial = step - tally.seconds / Steps::kRounds;
    fmt::print("| {} | {} | {:.1f} | {:.2f} | {:.1f}% |\n", std::filesystem::path(source).stem().string(),
               tally.meetings / Steps::kRounds, step * 1e3, serial * 1e3, 100 * serial / step);
  }
}

// Makes the calling thread a slow core while it lives: a timer's signal takes 20 of every 50 microseconds.
class SlowCore {
 public:
  SlowCore() {
    std::signal(SIGALRM, [](int) {
      for (const auto end = Clock::now() + std::chrono::microseconds(20); Clock::now() < end;) {
      }
    });
    sigevent event{.sigev_signo = SIGALRM, .sigev_notify = SIGEV_THREAD_ID};
    event._sigev_un._tid = static_cast<pid_t>(syscall(SYS_gettid));
    const itimerspec period{{0, 50'000}, {0, 50'000}};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer_) != 0) fail("cannot make a timer");
    timer_settime(timer_, 0, &period, nullptr);
  }
  SlowCore(const SlowCore&) = delete;
  SlowCore& operator=(const SlowCore&) = delete;
  ~SlowCore() { timer_delete(timer_); }

 private:
  timer_t timer_{};
};

// The slowed thread is the one that also does a step's serial work.
void time_slow_core(const std::string& source, int threads) {
  const auto rates = [&](int count) {
    Steps steps(source, count);
    const double usual = 1 / steps.seconds(1);
    const SlowCore slow;
    return std::pair{usual, 1 / steps.seconds(1)};
  };
  const auto [alone, alone_slowed] = rates(1);
  const auto [usual, slowed] = rates(threads);
  const double speed = alone_slowed / alone;
  fmt::print("| {} threads, one at {:.0f}% of its speed | Tokens a second |\n|---|--:|\n", threads, 100 * speed);
  fmt::print("| None slowed | {:.1f} |\n| Measured | {:.1f} |\n", usual, slowed);
  fmt::print("| If only its own work were lost | {:.1f} |\n", usual * (threads - 1 + speed) / threads);
  fmt::print("| If all kept its pace | {:.1f} |\n", usual * speed);
}

}  // namespace
}  // namespace hearth

int main(int argc, char** argv) {
  hearth::set_log_level(hearth::LogLevel::error);
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  if (words == std::vector<std::string_view>{"sampling"}) {
    hearth::time_sampling();
  } else if (!words.empty() && words[0] == "products") {
    hearth::time_products({words.begin() + 1, words.end()});
  } else if (words.size() == 3 && words[0] == "steps") {
    hearth::time_steps(argv[2], std::atoi(argv[3]));
  } else if (words.size() == 3 && words[0] == "slow-core") {
    hearth::time_slow_core(argv[2], std::atoi(argv[3]));
  } else if (words.size() >= 3 && words[0] == "meetings") {
    hearth::count_meetings(std::atoi(argv[2]), std::span(words).subspan(2));
  } else {
    fmt::print(stderr,
               "usage: hearth_parts sampling | products [TYPE...] | steps MODEL THREADS | slow-core MODEL THREADS | "
               "meetings THREADS MODEL...\n");
    return 2;
  }
}
