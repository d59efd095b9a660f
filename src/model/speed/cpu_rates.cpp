#include "model/speed/cpu_rates.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "base/cpu_topology.h"
#include "device/cpu/cpu_device.h"

namespace hearth {
namespace {

constexpr int kWidth = 2048, kHeadSize = 128, kPromptTokens = 96, kDepth = 2048;

// No kernel's time depends on the numbers.
Affine zeros(std::string name, WeightType type, int columns, int64_t rows) {
  Tensor tensor{std::move(name), type, columns, rows};
  tensor.read_rows = [bytes = tensor.row_bytes()](int64_t /*first*/, int64_t count, uint8_t* out) {
    std::fill_n(out, count * bytes, 0);
  };
  return {tensor};
}

class Trial {
 public:
  explicit Trial(Device& device) : device_(device) { program_.stages.emplace_back(); }

  Value value(int width) {
    program_.values.push_back({width});
    return {static_cast<int>(program_.values.size()) - 1, 0, width};
  }
  void add(Op op) { program_.stages[0].ops.push_back(std::move(op)); }
  void add_cache(const KvCache& cache) { program_.caches.push_back(cache); }
  size_t weight_bytes() const { return device_.measure(program_, {}).weights; }

  // For a token: the median of a few steps.
  double seconds(int tokens, int steps = 7) {
    constexpr int kPages = kDepth / kPageTokens + 2;
    if (!loaded_)
      loaded_ = device_.load(program_, {.step_tokens = tokens, .context = kPages * kPageTokens, .pages = kPages});
    Step step{{{.position = kDepth, .tokens = std::vector<Token>(tokens), .pages = std::vector<int32_t>(kPages)}}};
    std::iota(step.spans[0].pages.begin(), step.spans[0].pages.end(), 0);
    Exchange exchange;
    std::vector<double> times(steps);
    for (double& time : times) {
      const auto start = std::chrono::steady_clock::now();
      loaded_->run(0, step, exchange);
      time = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    }
    std::ranges::sort(times);
    return times[times.size() / 2] / tokens;
  }

 private:
  Device& device_;
  Program program_;
  std::unique_ptr<Executable> loaded_;  // for as many tokens as were first asked for
};

void add_product(Trial& trial, WeightType type, int columns, int64_t rows) {
  trial.add(Linear{trial.value(columns),
                   {columns, 1},
                   {{.main = zeros("w", type, columns, rows), .out = trial.value(static_cast<int>(rows))}}});
}

double time_operation(Device& device) {
  constexpr int kOperations = 50;
  Trial trial(device);
  for (int i = 0; i < kOperations; ++i) add_product(trial, WeightType::Q8_0, 1024, 128);
  return trial.seconds(1) / kOperations;
}

// A real product over far more than any cache holds. The ceiling of plain reads would promise a quarter too much.
double time_byte(Device& device) {
  constexpr int kColumns = 4 * kWidth;
  Trial trial(device);
  const size_t bytes = std::min(available_memory() / 4, size_t{640} << 20);
  add_product(trial, WeightType::Q8_0, kColumns,
              static_cast<int64_t>(bytes / stored_bytes(WeightType::Q8_0, kColumns)));
  return trial.seconds(1, 15) / static_cast<double>(bytes);
}

CpuRates::Weights time_weights(Device& device, WeightType type, int64_t rows) {
  Trial trial(device);
  add_product(trial, type, kWidth, rows);
  const auto weights = static_cast<double>(kWidth * rows);
  const double prompt = trial.seconds(kPromptTokens, 5) / weights;
  return {trial.seconds(1, 21) / weights, prompt,
          static_cast<double>(trial.weight_bytes()) / static_cast<double>(stored_bytes(type, kWidth) * rows)};
}

CpuRates::Keys time_keys(Device& device, CacheType type, int kv_heads) {
  const double numbers = static_cast<double>(kDepth) * kv_heads * kHeadSize;
  const auto time = [&](int group, int tokens) {
    Trial trial(device);
    trial.add_cache({kv_heads, kHeadSize, 0, type, type});
    const int width = kv_heads * kHeadSize;
    trial.add(Attention{.q = trial.value(group * width),
                        .k = trial.value(width),
                        .v = trial.value(width),
                        .heads = group * kv_heads,
                        .out = trial.value(group * width)});
    return trial.seconds(tokens, tokens == 1 ? 15 : 3) / numbers;
  };
  const double single = time(1, 1);
  const double each = std::max(time(8, 1) - single, 0.0) / 7;
  return {std::max(single - each, 0.0), each, time(4, kPageTokens) / 4};
}

void time_delta_rule(Device& device, int heads, CpuRates& rates) {
  Trial trial(device);
  const int width = heads * kHeadSize;
  trial.add(DeltaRule{trial.value(3 * width),
                      trial.value(width),
                      trial.value(heads),
                      trial.value(heads),
                      heads,
                      heads,
                      kHeadSize,
                      {4, std::vector<float>(size_t{12} * width)},
                      std::vector<float>(heads),
                      std::vector<float>(heads),
                      {kHeadSize, 1},
                      trial.value(width)});
  rates.prompt_cell = trial.seconds(kPromptTokens) / (width * kHeadSize);
  rates.generated_cell = trial.seconds(1) / (width * kHeadSize);
}

}  // namespace

CpuRates measure_cpu_rates(int threads) {
  const std::unique_ptr<Device> device = make_cpu_device(threads);
  const int scale = (threads + 1) / 2;  // so that each thread has its share of a real layer
  CpuRates rates{.byte = time_byte(*device), .operation = time_operation(*device)};
  for (const WeightInfo& info : weight_types()) {
    rates.weights[static_cast<size_t>(info.type)] =
        time_weights(*device, info.type, int64_t{kWidth} * std::min(scale, 4));
  }
  for (size_t type = 0; type < rates.keys.size(); ++type)
    rates.keys[type] = time_keys(*device, static_cast<CacheType>(type), std::min(2 * scale, 8));
  time_delta_rule(*device, 32, rates);
  return rates;
}

}  // namespace hearth
