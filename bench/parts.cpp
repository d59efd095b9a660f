// Times the parts that `hearth bench` cannot show alone, as Markdown tables.
//
//     hearth_parts sampling
//     hearth_parts products [TYPE...]
//     hearth_parts steps MODEL THREADS

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <ctime>
#include <random>

#include "base/log.h"
#include "device/cpu/cpu_device.h"
#include "device/pick.h"
#include "model/load.h"
#include "model/random/random_tensor.h"
#include "model/staged_runner.h"

namespace hearth {
namespace {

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
  fmt::print("| Sampling over 250,000 logits | µs |\n|---|--:|\n");
  std::vector<float> copy;
  for (const auto& each : cases) {
    int position = 0;
    const double seconds = median_of(201, [&] {
      copy = logits;
      return seconds_of([&] { pick_token(copy, each.second, ++position); });
    });
    fmt::print("| {} | {:.0f} |\n", each.first, seconds * 1e6);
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
  fmt::print("| Type | 1 token, GB/s | 8 tokens, in steps | 256 tokens, GOP/s | Not resident, GB/s | Load, GB/s |\n");
  fmt::print("|---|--:|--:|--:|--:|--:|\n");
  for (const WeightInfo& info : weight_types()) {
    if (!names.empty() && std::ranges::count(names, info.name) == 0) continue;
    const double bytes = static_cast<double>(info.block_bytes) / info.block_weights;
    const Tensor large = random_tensor("large", info.type, 2048, static_cast<int>(2000 / bytes) * 32);  // 128 MB
    const Tensor small = random_tensor("small", info.type, 2048, 2048);
    double loading = 0;
    const double single = product_rate(large, 1, 0, &loading);
    fmt::print("| {} | {:.1f} | {:.2f} | {:.0f} | {:.1f} | {:.1f} |\n", info.name, single * bytes,
               8 * single / product_rate(large, 8), 2 * product_rate(small, 256), product_rate(small, 1, 1) * bytes,
               static_cast<double>(large.bytes()) / loading * 1e-9);
  }
}

// One token each of several sequences, with logits and a pick for each.
void time_steps(const std::string& source, int threads) {
  constexpr int kMost = 8;
  const auto runner =
      make_staged_runner(build_model(open_model(source)), {}, {kMost, kMost, kMost, kPageTokens, kMost, kMost},
                         {make_cpu_device(threads), nullptr});
  fmt::print("| Tokens in a step | ms | Single steps |\n|--:|--:|--:|\n");
  double single = 0;
  for (int count = 1; count <= kMost; count *= 2) {
    int position = 0;
    const double seconds = median_of(15, [&] {
      Step step;
      for (int sequence = 0; sequence < count; ++sequence) {
        step.spans.push_back({sequence,
                              position,
                              Role::generated,
                              {position * kMost + sequence},
                              {sequence},
                              {sequence},
                              1,
                              false,
                              Sampling{}});
      }
      ++position;
      const auto start = std::chrono::steady_clock::now();
      runner->submit(step);
      runner->collect();
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    });
    if (count == 1) single = seconds;
    fmt::print("| {} | {:.1f} | {:.2f} |\n", count, seconds * 1e3, seconds / single);
  }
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
  } else {
    fmt::print(stderr, "usage: hearth_parts sampling | products [TYPE...] | steps MODEL THREADS\n");
    return 2;
  }
}
