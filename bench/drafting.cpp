// What a round of drafting costs beside plain steps, as Markdown. Nothing here measures acceptance: it is simulated.
//
//     hearth_drafting [threads=N] [context=N] [rounds=N] [acceptance=X] [scale=N slice=N] MODEL[,DRAFTER]...
//
// With scale=N, MODEL is a random one, of which slices of 4 and `slice` layers are timed. Every time is then extended
// along the line through those two to N layers.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "base/error.h"
#include "base/log.h"
#include "base/portable.h"
#include "model/load.h"

namespace hearth {
namespace {

constexpr int kDeepest = 6;
constexpr int kSliceLayers = 4;  // one of each kind of layer in Qwen3.6, in their proportion

using Settings = std::map<std::string, double>;

// One sequence of random tokens.
class Sequence {
 public:
  Sequence(const std::string& model, const std::optional<std::string>& drafter, const Settings& given)
      : acceptance_(given.at("acceptance")) {
    const auto context = static_cast<int>(given.at("context"));
    LoadSettings settings{.context = context + static_cast<int>(given.at("rounds") + 1) * kDeepest * (kDeepest + 3),
                          .threads = static_cast<int>(given.at("threads"))};
    if (drafter) {
      settings.guesses = settings.least_guesses = kDeepest;
      settings.drafter = {DrafterSettings::Use::always, *drafter};
    }
    runner_ = load_runner(open_model(model), settings);
    const Capacity& capacity = runner_->shape().capacity;
    pages_.resize(ceil_div(capacity.context, kPageTokens));
    std::iota(pages_.begin(), pages_.end(), 0);
    for (const int page : pages_) window_pages_.push_back(page % std::max(capacity.window_pages, 1));
    while (position_ < context) {
      Span span = next_span(Role::prompt, std::min(capacity.step_tokens, context - position_));
      span.outputs = 1;
      position_ += static_cast<int>(span.tokens.size());
      run(std::move(span));
    }
  }

  // As the engine runs them: on a GPU, one ahead.
  void plain_steps(int count) {
    const bool ahead = runner_->shape().asynchronous;
    for (int i = 0; i < count; ++i, ++position_) {
      Span span = next_span(Role::generated, 1);
      if (i > 0) span.tokens = {kLastPick};
      runner_->submit({{std::move(span)}});
      if (i > 0 || !ahead) runner_->collect();
    }
    if (ahead) runner_->collect();
  }

  void draft(int depth) {
    for (int i = 0; i < depth; ++i) {
      Span span = next_span(Role::draft, 1);
      span.position += span.draft_depth = i;
      if (i > 0) span.tokens = {kLastPick};
      runner_->submit({{std::move(span)}});
      if (i > 0) runner_->collect();
    }
    runner_->collect();
  }

  // Of random tokens, which have few experts in common.
  void verify(int depth) {
    Span span = next_span(Role::generated, depth + 1);
    span.guesses = depth;
    run(std::move(span));
    int kept = 0;
    while (kept < depth && std::bernoulli_distribution(acceptance_)(random_)) ++kept;
    runner_->commit(0, kept);
    position_ += kept + 1;
  }

 private:
  Span next_span(Role role, int count) {
    Span span{0, position_, role, std::vector<Token>(count), pages_, window_pages_, count};
    // Common ones, as in English or code, so that the drafter keeps its trimmed head.
    for (Token& token : span.tokens)
      token = static_cast<Token>(random_() % std::min(runner_->shape().vocabulary, 32768));
    span.sampling = {.temperature = 0.8F, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F};
    return span;
  }

  void run(Span span) {
    runner_->submit({{std::move(span)}});
    runner_->collect();
  }

  double acceptance_;
  std::unique_ptr<Runner> runner_;
  std::vector<int32_t> pages_, window_pages_;
  int position_ = 0;
  std::mt19937 random_{1};
};

// Milliseconds of each round. [0] is a plain step of a model loaded without its drafter.
struct Times {
  std::vector<double> drafts[kDeepest + 1], steps[kDeepest + 1];
};

template <class Work>
double milliseconds_of(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> numbers) {
  std::ranges::sort(numbers);
  return numbers.empty() ? 0 : numbers[numbers.size() / 2];
}

// The two are loaded together, so that their rounds can take turns.
Times time_model(const std::string& model, const std::string& drafter, const Settings& settings) {
  Sequence plain(model, std::nullopt, settings), drafted(model, drafter, settings);
  Times times;
  for (int round = 0; round < settings.at("rounds"); ++round) {
    plain.plain_steps(1);  // its threads have slept
    times.steps[0].push_back(milliseconds_of([&] { plain.plain_steps(4); }) / 4);
    drafted.verify(1);
    for (int depth = 1; depth <= kDeepest; ++depth) {
      times.drafts[depth].push_back(milliseconds_of([&] { drafted.draft(depth); }));
      times.steps[depth].push_back(milliseconds_of([&] { drafted.verify(depth); }));
    }
  }
  return times;
}

void report(const std::string& name, const Settings& settings) {
  const std::string model = name.substr(0, name.find(',')),
                    drafter = name.substr(std::min(model.size() + 1, name.size()));
  const double layers = settings.at("scale");
  const auto thicker = static_cast<int>(settings.at("slice"));
  const auto slice = [&](int count) { return layers == 0 ? model : fmt::format("{}:block_count={}", model, count); };
  const Times thin = time_model(slice(kSliceLayers), drafter, settings);
  const Times thick = layers == 0 ? thin : time_model(slice(thicker), drafter, settings);
  const auto step = [&](int depth) {
    return std::lerp(median(thin.steps[depth]), median(thick.steps[depth]),
                     (layers - kSliceLayers) / (thicker - kSliceLayers));
  };

  fmt::print("\n{}{}: a plain step takes {:.2f} ms; acceptance is simulated at {}\n\n", name,
             layers == 0 ? "" : fmt::format(", extended to {} layers", layers), step(0), settings.at("acceptance"));
  fmt::print("| Depth | Drafts, in plain steps | Verifying | Tokens a round | Speed |\n|---:|---:|---:|---:|---:|\n");
  double tokens = 1;
  for (int depth = 1; depth <= kDeepest; ++depth) {
    tokens += std::pow(settings.at("acceptance"), depth);
    const double drafts = median(thick.drafts[depth]) / step(0), verifying = step(depth) / step(0);
    fmt::print("| {} | {:.2f} | {:.2f} | {:.2f} | {:.2f} |\n", depth, drafts, verifying, tokens,
               tokens / (drafts + verifying));
  }
}

}  // namespace
}  // namespace hearth

int main(int count, char** words) try {
  hearth::set_log_level(hearth::LogLevel::warning);
  hearth::Settings settings{{"threads", 0},      {"context", 256}, {"rounds", 9},
                            {"acceptance", 0.8}, {"scale", 0},     {"slice", 12}};
  if (count == 1) hearth::fail("see the top of bench/drafting.cpp for the arguments");
  for (const std::string& word : std::vector<std::string>(words + 1, words + count)) {
    const auto setting = settings.find(word.substr(0, word.find('=')));
    if (setting == settings.end()) {
      hearth::report(word, settings);
    } else {
      setting->second = std::stod(word.substr(setting->first.size() + 1));
    }
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
