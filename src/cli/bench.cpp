#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <thread>

#include "base/cpu_topology.h"
#include "cli/bench_report.h"
#include "cli/commands.h"
#include "cli/loading.h"
#include "cli/stopwatch.h"
#include "device/cuda/cuda_device.h"
#include "model/load.h"
#include "model/planned_model.h"
#include "model/work.h"

namespace hearth {
namespace {

constexpr int kWarmUpTokens = 4;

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

// What the plan says of one depth.
struct Stop {
  int depth = 0;
  LoadSettings load;
  std::optional<Plan> plan;
  std::string misfit;  // why there is none
};

// Whether two depths run alike on the runner of the deeper, which a tight fit may give narrower steps or fewer layers.
bool can_share_runner(const Stop& a, const Stop& b) {
  if (!a.plan || !b.plan || a.plan->footprints[kHost].weights != b.plan->footprints[kHost].weights) return false;
  const int context = std::min(*a.load.context, *b.load.context);  // no step is wider
  const auto step = [&](const Stop& stop) { return std::min(stop.plan->capacity.step_tokens, context); };
  const auto layers = [](const Stop& stop) {
    return std::pair(stop.plan->placement.gpu_layers, stop.plan->placement.cpu_moe_layers);
  };
  return step(a) == step(b) && layers(a) == layers(b) && a.plan->streamed.size() == b.plan->streamed.size();
}

class Bench {
 public:
  explicit Bench(const Options& options)
      : options_(options.bench),
        tests_(tests_of(options_)),
        depths_(options_.depths.empty() ? std::vector{0} : options_.depths),
        variants_(expand_sweeps(options)),
        gpus_(find_gpus().usable),
        columns_(columns_for(variants_, !gpus_.empty())) {
    reports_.emplace_back(stdout, options_.format, columns_);
    if (options_.error_format) reports_.emplace_back(stderr, *options_.error_format, columns_);
    if (!options_.report_file.empty()) const AtomicFile trial(options_.report_file);  // fails before the work does
  }

  void run_model(const std::string& location) {
    for (const Options& variant : variants_) {
      go_on_after_failure([&] { run_variant(location, variant); });
    }
  }

  int finish() const {
    for (const BenchReport& report : reports_) report.finish();
    return failed_ ? 1 : 0;
  }

 private:
  void go_on_after_failure(const std::function<void()>& work) {
    try {
      work();
    } catch (const Error& error) {
      log_error("{}", error.what());
      failed_ = true;
    }
  }

  // The cards that these settings leave to choose from.
  std::string gpu_names(const LoadSettings& load) const {
    std::string names;
    for (const GpuInfo& gpu : gpus_) {
      const bool named = !load.devices || std::ranges::count(*load.devices, fmt::format("CUDA{}", gpu.index)) != 0;
      if (named && load.gpu_layers != 0) names += (names.empty() ? "" : ", ") + gpu.name;
    }
    return names;
  }

  std::vector<Stop> plan_depths(const ModelFile& file, const Model& model, const Options& variant, bool has_gpu) const {
    LoadSettings load = variant.load;
    // A row says where the layers were, so the plan chooses only if it is asked to.
    if (has_gpu && !load.gpu_layers && last_given(variant, "-fitt") == nullptr) load.gpu_layers = kAllLayers;
    load.report = [](const std::string& line) { log_debug("{}", line); };
    int longest = 0;
    for (const BenchTest test : tests_) longest = std::max(longest, test.prompt + test.generated);
    const Hardware hardware = find_hardware(file, model, load);
    std::vector<Stop> stops;
    for (const int depth : depths_) {
      load.context = depth + longest;
      Stop& stop = stops.emplace_back(depth, load);
      try {
        stop.plan = make_plan(model, load, hardware.budgets, hardware.link);
      } catch (const Error& error) {
        stop.misfit = error.what();
      }
    }
    return stops;
  }

  void run_variant(const std::string& location, const Options& variant) {
    restrict_to_cpus(all_cpus_);
    prepare_process(variant.memory);
    const ModelFile file = open_located(location, variant);
    const Model model = build_model(file, variant.load);
    const Work workload(model.program);
    BenchRow row{.settings = &variant,
                 .model_file = location,
                 .model_type = model_type(file),
                 .model_bytes = file.tensor_bytes(),
                 .parameters = file.parameter_count(),
                 .gpu = gpu_names(variant.load)};

    const std::vector<Stop> stops = plan_depths(file, model, variant, !row.gpu.empty());
    for (auto first = stops.begin(); first != stops.end();) {
      auto end = first + 1;
      while (end != stops.end() && can_share_runner(end[-1], *end)) ++end;
      go_on_after_failure([&] { run_stops(file, workload, {first, end}, row); });
      first = end;
    }
  }

  void run_stops(const ModelFile& file, const Work& workload, std::span<const Stop> stops, BenchRow row) {
    if (!stops[0].plan) {
      row.depth = stops[0].depth;
      row.misfit = stops[0].misfit;
      for (const BenchTest test : tests_) {
        row.test = test;
        add(row);
      }
      fail("{} at depth {}: {}", row.model_file, row.depth, row.misfit);
    }
    const std::unique_ptr<Runner> runner = load_runner(file, std::ranges::max_element(stops, {}, &Stop::depth)->load);
    Stopwatch stopwatch(*runner);
    for (const Stop& stop : stops) {
      row.depth = stop.depth;
      row.step_tokens = stop.plan->capacity.step_tokens;
      row.host_bytes = stop.plan->footprints[kHost].total();
      row.gpu_bytes = gpu_bytes(stop.plan->footprints);
      log_debug("depth {}: {} tokens were added to the cache", stop.depth, stopwatch.go_to(stop.depth));
      for (const BenchTest test : tests_) {
        row.test = test;
        row.bytes = workload.generation_bytes(stop.depth + test.prompt, test.generated);
        row.operations = workload.prompt_operations(test.prompt);
        row.seconds = repeat(stopwatch, row);
        // On a shared machine the bandwidth drifts, so each row has ceilings from its own moment.
        if (row.gpu.empty() && options_.ceilings) row.ceilings = measure_cpu_ceilings({row.settings->load.threads});
        add(row);
      }
    }
  }

  std::vector<double> repeat(Stopwatch& stopwatch, const BenchRow& row) const {
    std::this_thread::sleep_for(std::chrono::seconds(options_.delay_seconds));
    if (options_.progress)
      log_info("test {}: {} of {}", rows_.size() + 1, test_name(row.test, row.depth), row.model_file);
    if (options_.warm_up) stopwatch.time({row.test.prompt, std::min(row.test.generated, kWarmUpTokens)});
    std::vector<double> seconds(options_.repetitions);
    for (double& time : seconds) time = stopwatch.time(row.test);
    return seconds;
  }

  // The page is written anew for each row, so that a sweep which is cut short leaves one.
  void add(const BenchRow& row) {
    rows_.push_back(row);
    for (BenchReport& report : reports_) report.add(row);
    if (options_.report_file.empty()) return;
    const AtomicFile page(options_.report_file);
    page.write(bench_page(rows_, columns_));
    page.commit();
  }

  const BenchOptions& options_;
  const std::vector<BenchTest> tests_;
  const std::vector<int> depths_;
  const std::vector<Options> variants_;
  const std::vector<GpuInfo> gpus_;
  const std::vector<SettingColumn> columns_;
  const std::vector<int> all_cpus_ = allowed_cpus();
  std::vector<BenchReport> reports_;
  std::vector<BenchRow> rows_;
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
