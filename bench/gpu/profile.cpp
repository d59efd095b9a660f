// Times a model on the first GPU, kernel by kernel, and sweeps the tuning.
//
//     gpu_profile [depth=2048] [step=2048] [overlap=1] [prompt=0] [blocks=0] [tokens=1]
//     [tune=SHARED,EARLY,AHEAD,RELEASE,SPLITS]... MODEL...
//
// A setting holds for the models after it. A model is a file or random:NAME.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <numeric>

#include "device/cuda/executable.h"
#include "device/noise.h"
#include "model/load.h"

namespace hearth::cuda {
namespace {

struct Settings {
  int depth = 2048;
  int step = 2048;
  int tokens = 1;
  int blocks = 0;
  bool overlap = true;
  bool prompt_kernels = false;
  std::vector<Tuning> sweep;
};

template <class F>
double seconds_for(F f) {
  const auto start = std::chrono::steady_clock::now();
  f();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double read_bandwidth(const GpuInfo& info) {
  constexpr int64_t kBytes = int64_t{1} << 30;
  constexpr int kRounds = 20;
  const auto gpu = open_gpu(info, true);
  const Memory data = gpu->allocate(kBytes);
  const ReadArgs args{nullptr, data.get(), kBytes, reinterpret_cast<uint32_t*>(data.get())};
  const auto read = [&] {
    for (int i = 0; i < kRounds; ++i) gpu->launch(make_launch("read", 0, {32 * info.multiprocessors, 1, 1}, 0, args));
    gpu->finish();
  };
  read();
  return kRounds * kBytes / seconds_for(read);
}

// Kernels of one name and size are averaged. A kernel's time runs from the end of the one before to its own end: of
// that, "wait" passes before its first block is released, and "input" until that block has prepared its input.
void print_kernels(const std::vector<KernelTime>& times, int tokens) {
  struct Row {
    std::string name;
    size_t bytes = 0;
    int count = 0;
    double total = 0, early = 0, wait = 0, input = 0, sums = 0;
  };
  std::vector<Row> rows;
  const auto micros = [](uint64_t from, uint64_t to) {
    return static_cast<double>(static_cast<int64_t>(to - from)) / 1e3;
  };
  for (size_t i = 1; i < times.size(); ++i) {
    const auto& [launch, trace] = times[i];
    const std::string name = fmt::format("{} {}", launch.kernel, launch.variant);
    auto row = std::ranges::find_if(
        rows, [&](const Row& each) { return each.name == name && each.bytes == launch.weight_bytes; });
    if (row == rows.end()) row = rows.insert(row, {name, launch.weight_bytes});
    const uint64_t before = times[i - 1].trace.finished;
    ++row->count;
    row->total += micros(before, trace.finished);
    row->early += micros(trace.blocks[0].started, before);
    row->wait += micros(before, trace.released);
    if (trace.prepared > trace.released) row->input += micros(trace.released, trace.prepared);
    if (trace.multiplied > trace.prepared) row->sums += micros(trace.prepared, trace.multiplied);
  }
  fmt::print("  {:<22}{:>8}{:>5}{:>9}{:>7}{:>6}{:>7}{:>7}{:>7}{:>9}\n", "kernel", "MB", "n", "us", "early", "wait",
             "input", "sums", tokens == 1 ? "GB/s" : "", "total us");
  for (const Row& row : rows) {
    const auto bytes = static_cast<double>(row.bytes);
    fmt::print("  {:<22}{:>8.2f}{:>5}{:>9.2f}{:>7.2f}{:>6.2f}{:>7.2f}{:>7.2f}{:>7.0f}{:>9.0f}\n", row.name, bytes / 1e6,
               row.count, row.total / row.count, row.early / row.count, row.wait / row.count, row.input / row.count,
               row.sums / row.count, tokens == 1 ? bytes * row.count / row.total / 1e3 : 0, row.total);
  }
}

// For a few kernels in the middle: when their blocks start and end, counted from the end of the kernel before.
void print_blocks(const std::vector<KernelTime>& times, int kernels) {
  for (size_t i = times.size() / 2; i < times.size() / 2 + kernels; ++i) {
    const auto& [launch, trace] = times[i];
    const auto blocks = std::span(trace.blocks).first(std::min(kTracedBlocks, launch.grid[0] * launch.grid[1]));
    std::vector<double> starts, alone, sharing;
    const auto since = [&](uint64_t time) {
      return static_cast<double>(static_cast<int64_t>(time - times[i - 1].trace.finished)) / 1e3;
    };
    for (const Trace::Block& block : blocks) {
      starts.push_back(since(block.started));
      const bool shares = std::ranges::count(blocks, block.multiprocessor, &Trace::Block::multiprocessor) > 1;
      (shares ? sharing : alone).push_back(since(block.finished));
    }
    const auto spread = [](std::vector<double>& x) {
      std::ranges::sort(x);
      return x.empty() ? "" : fmt::format("{:.1f} {:.1f} {:.1f}", x.front(), x[x.size() / 2], x.back());
    };
    fmt::print("  {:<15}{:>6.1f} MB start {:<18} {:>3} alone end {:<16} {:>3} sharing end {}\n", launch.kernel,
               static_cast<double>(launch.weight_bytes) / 1e6, spread(starts), alone.size(), spread(alone),
               sharing.size(), spread(sharing));
  }
}

class Profiler {
 public:
  Profiler(const Model& model, const GpuInfo& gpu, const Settings& settings)
      : settings_(settings),
        vocabulary_(model.facts.vocabulary),
        pages_(ceil_div(settings.depth + 1024, kPageTokens)),
        executable_(model.program,
                    {settings.step, kNarrowRows, 1, pages_ * kPageTokens, pages_, model.facts.window > 0 ? pages_ : 0},
                    gpu, {.overlap = settings.overlap}) {}

  void report() {
    prompt_rate();
    fmt::print("  prompt of {}: {:.0f} tokens/s\n", settings_.depth, prompt_rate());
    const double single = generation_rate(1);
    fmt::print("  generation: {:.1f} tokens/s; a step over 8 tokens costs {:.2f}\n", single,
               single / generation_rate(8));
    for (const Tuning& tuning : settings_.sweep) {
      executable_.retune(tuning);
      fmt::print("  tune={},{},{},{},{}: {:.1f}\n", tuning.shared_kib, tuning.early_kib, tuning.ahead_kib,
                 tuning.release_kib, tuning.max_splits, generation_rate(1));
    }
    Tuning traced = settings_.sweep.empty() ? Tuning{} : settings_.sweep.back();
    traced.trace = true;
    executable_.retune(traced);
    generation_rate(settings_.tokens);
    print_kernels(executable_.times(PassKind::generated), 1);
    print_blocks(executable_.times(PassKind::generated), settings_.blocks);
    if (!settings_.prompt_kernels) return;
    prompt_rate();
    print_kernels(executable_.times(PassKind::prompt), settings_.step);
  }

 private:
  void submit(int position, int count, Role role) {
    Span span{.position = position, .role = role, .outputs = 1};
    for (int i = 0; i < count; ++i) span.tokens.push_back(static_cast<Token>(mix_bits(position + i + 1) % vocabulary_));
    if (role == Role::generated) span.tokens[0] = kLastPick;
    span.pages.resize(pages_);
    std::iota(span.pages.begin(), span.pages.end(), 0);
    span.window_pages = span.pages;
    span.sampling = Sampling{.seed = 1, .temperature = 0.8F, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F};
    Exchange none;
    executable_.run(0, {{span}}, none);
  }

  double prompt_rate() {
    return settings_.depth / seconds_for([&] {
             for (int at = 0; at < settings_.depth; at += settings_.step) {
               submit(at, std::min(settings_.step, settings_.depth - at), Role::prompt);
               executable_.collect();
             }
           });
  }

  // Steps a second, with one always queued behind the one that runs.
  double generation_rate(int tokens) {
    constexpr int kWarmUp = 4, kSteps = 32;
    int position = settings_.depth;
    const auto steps = [&](int count) {
      for (int i = 0; i < count; ++i) {
        submit(position += tokens, tokens, Role::generated);
        executable_.collect();
      }
    };
    submit(position, tokens, Role::generated);
    steps(kWarmUp);
    const double seconds = seconds_for([&] { steps(kSteps); });
    executable_.collect();
    return kSteps / seconds;
  }

  Settings settings_;
  int vocabulary_;
  int pages_;
  CudaExecutable executable_;
};

bool read_setting(const std::string& argument, Settings& settings) {
  const size_t equals = argument.find('=');
  if (equals == std::string::npos) return false;
  const std::string name = argument.substr(0, equals);
  std::vector<int> numbers;
  for (size_t at = equals; at != std::string::npos; at = argument.find(',', at + 1)) {
    numbers.push_back(std::stoi(argument.substr(at + 1)));
  }
  if (name == "depth") settings.depth = numbers[0];
  if (name == "step") settings.step = numbers[0];
  if (name == "prompt") settings.prompt_kernels = numbers[0] != 0;
  if (name == "blocks") settings.blocks = numbers[0];
  if (name == "tokens") settings.tokens = numbers[0];
  if (name == "overlap") settings.overlap = numbers[0] != 0;
  if (name == "tune")
    settings.sweep.push_back({numbers[0], numbers.at(1), numbers.at(2), numbers.at(3), numbers.at(4)});
  return true;
}

void profile(const std::vector<std::string>& arguments) {
  const GpuInfo gpu = find_gpus().usable.at(0);
  fmt::print("{}: reads {:.0f} GB/s\n", gpu.name, read_bandwidth(gpu) / 1e9);
  Settings settings;
  for (const std::string& argument : arguments) {
    if (read_setting(argument, settings)) continue;
    std::optional<Profiler> profiler;
    const double seconds = seconds_for([&] { profiler.emplace(build_model(open_model(argument)), gpu, settings); });
    fmt::print("{} (loaded in {:.1f} s)\n", argument, seconds);
    profiler->report();
    std::fflush(stdout);
  }
}

}  // namespace
}  // namespace hearth::cuda

int main(int argc, char** argv) {
  try {
    hearth::cuda::profile({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
