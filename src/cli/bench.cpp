#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <random>

#include "cli/bench_report.h"
#include "cli/commands.h"
#include "cli/loading.h"
#include "cli/workload.h"
#include "device/cuda/cuda_device.h"
#include "engine/stepper.h"
#include "model/load.h"

namespace hearth {
namespace {

constexpr int kWarmUpTokens = 4;

// Runs tests on top of `depth` cached tokens. All tokens are random, so experts are chosen as for real text.
class Stopwatch {
 public:
  Stopwatch(Runner& runner, int depth) : shape_(runner.shape()), stepper_(runner) { add_random_tokens(past_, depth); }

  double time(BenchTest test) {
    restore_depth();
    std::vector<Token> tokens = past_;
    add_random_tokens(tokens, test.prompt + test.generated);
    const auto start = std::chrono::steady_clock::now();
    feed(std::span(tokens).first(past_.size() + test.prompt), true);
    for (const Token token : std::span(tokens).last(test.generated)) {
      if (!stepper_.has_room()) stepper_.collect();
      stepper_.submit(with_pick(stepper_.next_token(token)));
    }
    stepper_.drain();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

 private:
  static Span with_pick(Span span) {
    span.outputs = 1;
    span.sampling.emplace();
    return span;
  }

  void add_random_tokens(std::vector<Token>& tokens, int count) {
    std::uniform_int_distribution<Token> any(0, shape_.vocabulary - 1);
    for (int i = 0; i < count; ++i) tokens.push_back(any(random_));
  }

  void feed(std::span<const Token> prompt, bool pick) {
    while (stepper_.cache().length() < std::ssize(prompt)) {
      Span span = stepper_.next_piece(prompt);
      stepper_.submit(pick && stepper_.cache().length() == std::ssize(prompt) ? with_pick(span) : span);
    }
  }

  void restore_depth() {
    const auto aligned = std::span(past_).first(past_.size() - past_.size() % shape_.prompt_alignment);
    stepper_.cache().resume(aligned);
    feed(aligned, false);
    if (!aligned.empty()) stepper_.cache().checkpoint(stepper_.cache().length());
    feed(past_, false);
    stepper_.drain();
  }

  RunnerShape shape_;
  Stepper stepper_;
  std::mt19937 random_;
  std::vector<Token> past_;
};

std::vector<BenchTest> tests_of(const BenchOptions& bench) {
  std::vector<BenchTest> tests;
  for (const int prompt : bench.prompts.empty() ? std::vector{512} : bench.prompts) tests.push_back({prompt, 0});
  for (const int count : bench.generations.empty() ? std::vector{128} : bench.generations) tests.push_back({0, count});
  tests.insert(tests.end(), bench.combined.begin(), bench.combined.end());
  std::erase_if(tests, [](BenchTest test) { return test.prompt + test.generated == 0; });
  if (tests.empty()) fail("there is no test to run: -p and -n are both 0");
  return tests;
}

// The architecture, and the type that holds most weights.
std::string model_type(const ModelFile& file) {
  std::map<WeightType, int64_t> weights;
  for (const auto& [name, tensor] : file.tensors)
    weights[tensor.type] += tensor.columns * tensor.rows * tensor.matrices;
  const auto most = std::ranges::max_element(weights, {}, [](const auto& entry) { return entry.second; });
  return fmt::format("{} {}", file.metadata.text("general.architecture"), weight_info(most->first).name);
}

class Bench {
 public:
  explicit Bench(const Options& options)
      : options_(options.bench),
        tests_(tests_of(options_)),
        variants_(expand_sweeps(options)),
        gpus_(find_gpus().usable),
        report_(options_.format, variants_, !gpus_.empty()) {}

  void run_model(const std::string& location) {
    for (const Options& variant : variants_) {
      for (const int depth : options_.depths.empty() ? std::vector{0} : options_.depths) {
        try {
          run_rows(location, variant, depth);
        } catch (const Error& error) {
          log_error("{}{}", depth > 0 ? fmt::format("at depth {}: ", depth) : "", error.what());
          failed_ = true;
        }
      }
    }
  }

  int finish() const {
    report_.finish();
    return failed_ ? 1 : 0;
  }

 private:
  // The cards that these settings leave to choose from.
  std::string gpu_names(const LoadSettings& load) const {
    std::string names;
    for (const GpuInfo& gpu : gpus_) {
      const bool named = !load.devices || std::ranges::count(*load.devices, fmt::format("CUDA{}", gpu.index)) != 0;
      if (named && load.gpu_layers != 0) names += (names.empty() ? "" : ", ") + gpu.name;
    }
    return names;
  }

  CpuCeilings ceilings_for(int threads) {
    if (!ceilings_.contains(threads)) ceilings_[threads] = measure_cpu_ceilings({.threads = threads});
    return ceilings_[threads];
  }

  void run_rows(const std::string& location, const Options& variant, int depth) {
    const ModelFile file = open_located(location, variant);
    const Workload workload(build_program(file));
    BenchRow row{.settings = &variant,
                 .model_file = location,
                 .model_type = model_type(file),
                 .model_bytes = file.tensor_bytes(),
                 .parameters = file.parameter_count(),
                 .gpu = gpu_names(variant.load),
                 .depth = depth};
    if (row.gpu.empty() && options_.ceilings) row.ceilings = ceilings_for(variant.load.threads);

    LoadSettings load = variant.load;
    // A row says where the layers were, so the plan is not left to choose.
    if (!row.gpu.empty() && !load.gpu_layers) load.gpu_layers = kAllLayers;
    load.context = 0;
    for (const BenchTest test : tests_) load.context = std::max(*load.context, depth + test.prompt + test.generated);
    load.report = [](const std::string& line) { log_debug("{}", line); };
    const std::unique_ptr<Runner> runner = load_runner(file, load);
    row.step_tokens = runner->shape().capacity.step_tokens;

    Stopwatch stopwatch(*runner, depth);
    for (const BenchTest test : tests_) {
      if (options_.warm_up) stopwatch.time({test.prompt, std::min(test.generated, kWarmUpTokens)});
      row.test = test;
      row.bytes = workload.generation_bytes(depth + test.prompt, test.generated);
      row.operations = workload.prompt_operations(test.prompt);
      row.seconds.clear();
      for (int repetition = 0; repetition < options_.repetitions; ++repetition)
        row.seconds.push_back(stopwatch.time(test));
      report_.add(row);
    }
  }

  const BenchOptions& options_;
  const std::vector<BenchTest> tests_;
  const std::vector<Options> variants_;
  const std::vector<GpuInfo> gpus_;
  BenchReport report_;
  std::map<int, CpuCeilings> ceilings_;  // by thread count
  bool failed_ = false;
};

}  // namespace

int bench_command(const Options& options) {
  Bench bench(options);
  std::vector<std::string> locations;  // all downloads come first, so that none disturbs a measurement
  for (const ModelSource& source : named_models(options)) locations.push_back(locate_model(source, options));
  for (const std::string& location : locations) bench.run_model(location);
  return bench.finish();
}

}  // namespace hearth
