#include "model/plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/portable.h"
#include "model/drafters/companion.h"

namespace hearth {
namespace {

constexpr int kGpuStep = 2048;
constexpr int kHostStep = 512;
constexpr int kSmallestStep = 128;
constexpr size_t kStreamBuffers[] = {size_t{64} << 20, size_t{16} << 20, size_t{4} << 20};
constexpr int kLastResortContext = 4096;
constexpr int kMostPositions = 1 << 26;  // keeps sums of them within an int
constexpr int kMostSequences = 4096;
constexpr int kUsefulSequences = 4;  // are worth some context
constexpr int kHostSnapshots = 3;    // after the system prompt, the last message and the answer
constexpr int kMostGpuGuesses = 15;  // a pass has 16 tokens, and a longer span would cost several
constexpr int kUsefulGuesses = 3;
constexpr size_t kMostSpilled = size_t{8} << 30;

size_t mib(size_t bytes) { return ceil_div(bytes, size_t{1} << 20); }

// The largest n in [low, high] that passes a test which only gets harder with n, or low - 1.
int largest(int low, int high, const std::function<bool(int)>& passes) {
  if (high < low || passes(high)) return std::max(high, low - 1);
  int failing = high;
  int passing = low - 1;
  while (failing - passing > 1) {
    const int middle = passing + (failing - passing) / 2;
    (passes(middle) ? passing : failing) = middle;
  }
  return passing;
}

void check_range(std::string_view what, int value, int low, int high) {
  if (value < low || value > high) fail("{} is {}; it must be from {} to {}", what, value, low, high);
}

size_t bytes_of(const std::vector<StreamedRun>& runs) {
  size_t bytes = 0;
  for (const StreamedRun& run : runs) bytes += run.bytes;
  return bytes;
}

struct Choice {
  Placement placement;
  int context = 0;
  int step = 0;
  int extra_sequences = 0;  // beyond those that the user asked for
  int extra_guesses = 0;    // likewise
};

class Planner {
 public:
  Planner(const Model& model, const LoadSettings& settings, const PerSide<Budget>& budgets)
      : model_(model),
        settings_(settings),
        budgets_(budgets),
        layers_(model.facts.layers),
        wanted_context_(settings.context.value_or(0) != 0 ? *settings.context : model.facts.trained_context) {
    check_range("the context", wanted_context_, 1, kMostPositions);
    check_range("the number of cached positions", settings.cache_tokens, 0, kMostPositions);
    check_range("the number of tokens in a step", settings.step_tokens.value_or(1), 1, 1 << 16);
    check_range("the number of sequences", settings.sequences, 1, kMostSequences);
  }

  // Starts from the least that the user accepts, and then spends what is left in the order of what helps most.
  Choice choose() {
    Choice choice{{}, smallest_context(settings_.fit_context), settings_.step_tokens.value_or(kSmallestStep)};
    choice.placement = place(choice);
    note_host_weights(choice.placement);
    if (!fits(choice, 0)) choice.context = smallest_context(last_resort());
    if (!has_room(kGpu, choice, 0) || !has_room(kHost, choice, 0)) refuse(choice);
    if (!fits(choice, 0)) host_weights_ = 0;  // the user's context has already taken their room

    // Where the user's settings already reach into the margin, a usable step may take some more of it.
    const size_t margin = settings_.fit_margin;
    widen_step(choice, kHostStep, fits(choice, margin) ? margin : margin / 4);
    if (choice.placement.gpu_layers > layers_) {
      Choice whole = choice;
      whole.placement.gpu_embeddings = true;
      const bool is_free = measure(choice, kGpu).weights == measure(whole, kGpu).weights;  // the head is that table
      if (has_room(kGpu, whole, is_free ? 0 : margin)) choice = whole;
    }
    if (choice.placement.gpu_layers > 0) widen_step(choice, kGpuStep, margin);
    add_sequences(choice, kUsefulSequences, margin, std::numeric_limits<size_t>::max());
    choice.context = std::max(choice.context, largest_context(choice, wanted_context_, margin));
    add_sequences(choice, kMostSequences, margin, total_bytes(choice) * 17 / 16);
    if (settings_.stream && choice.placement.gpu_layers > 0) {
      choice = with_streaming(choice, has_room(kGpu, choice, margin) ? margin : margin / 4);
    }
    return choice;
  }

  // Whether a choice that was made without this model's drafter has room for it.
  bool can_draft(Choice choice) {
    note_host_weights(choice.placement);
    choice.extra_guesses = kUsefulGuesses;
    return fits(choice, settings_.fit_margin / 2);
  }

  // Guesses come last, and may have half of the margin, as a fitted context leaves nothing else.
  Plan plan(Choice choice) {
    choice.extra_guesses = largest(1, settings_.guesses, [&](int extra) {
      choice.extra_guesses = extra;
      return fits(choice, settings_.fit_margin / 2);
    });
    Plan plan{choice.placement,
              capacity(choice),
              {measure(choice, kHost), measure(choice, kGpu)},
              streamed_runs(model_, choice.placement)};
    plan.capacity.spill_bytes = spill_bytes(plan);
    return plan;
  }

 private:
  int last_resort() const { return std::min({settings_.fit_context, kLastResortContext, wanted_context_}); }

  void note_host_weights(const Placement& placement) {
    const int step = std::max(settings_.step_tokens.value_or(kSmallestStep), kHostStep);
    host_weights_ = measure({placement, last_resort(), step}, kHost).weights;
  }

  int smallest_context(int floor) const {
    return settings_.fit && !settings_.context ? std::clamp(floor, 1, wanted_context_) : wanted_context_;
  }

  Capacity capacity(const Choice& choice) const {
    const bool on_gpu = choice.placement.gpu_layers > 0;
    const int sequences = settings_.sequences + choice.extra_sequences;
    const int positions = std::max(choice.context, settings_.cache_tokens);
    int step = std::max(std::min(choice.step, positions), sequences);
    if (on_gpu) step = round_up(step, kPageTokens);
    // A run of positions that starts inside a page touches one page more.
    const auto pages_of = [&](int run) { return ceil_div(std::min(run, choice.context), kPageTokens) + 1; };
    const int window = model_.facts.window;
    const int pages = ceil_div(positions, kPageTokens) + sequences;
    // Extra sequences share the windows that there are, unless those take up memory only when they are used.
    const int windows =
        on_gpu ? settings_.sequences : std::max(settings_.sequences, std::min(sequences, kUsefulSequences));
    const int window_pages =
        pages_of(window + step) + (windows - 1) * pages_of(window + kPageTokens) + pages_of(window);
    const int guesses = settings_.embeddings ? 0
                                             : std::min({settings_.least_guesses + choice.extra_guesses,
                                                         settings_.guesses, on_gpu ? kMostGpuGuesses : step - 1});
    const int outputs = settings_.embeddings ? step : std::max(settings_.step_outputs, sequences + guesses);
    return {.step_tokens = step,
            .step_outputs = std::min(outputs, step),
            .sequences = sequences + (on_gpu || settings_.cache_ram == 0 ? 1 : kHostSnapshots),
            .context = choice.context,
            .pages = pages,
            .window_pages = window == 0 ? 0 : std::min(window_pages, pages + sequences),
            .running = sequences,
            .guesses = guesses};
  }

  Footprint measure(const Choice& choice, Side side) {
    if (split_placement_ != choice.placement) {
      split_ = split_program(model_, choice.placement);
      if (model_.companion)
        companion_ = split_program(*model_.companion, companion_placement(model_, choice.placement));
      split_placement_ = choice.placement;
    }
    const auto measure_on = [&](const Program& program, const Capacity& room) {
      return program.stages.empty() ? Footprint{} : budgets_[side].device->measure(program, room);
    };
    const Footprint own = measure_on(split_.programs[side], capacity(choice));
    if (!model_.companion) return own;
    const Footprint more = measure_on(companion_.programs[side], companion_capacity(model_, capacity(choice)));
    return {own.weights + more.weights, own.cache + more.cache, own.scratch + more.scratch};
  }

  size_t total_bytes(const Choice& choice) { return measure(choice, kHost).total() + measure(choice, kGpu).total(); }

  bool has_room(Side side, const Choice& choice, size_t margin) {
    const size_t needed = measure(choice, side).total();
    return needed == 0 || needed + margin <= budgets_[side].bytes;
  }

  // The CPU leaves weights in the file when RAM is short, which is too high a price for a longer context.
  bool fits(const Choice& choice, size_t margin) {
    return has_room(kGpu, choice, margin) && has_room(kHost, choice, margin) &&
           (choice.placement.gpu_embeddings || measure(choice, kHost).weights >= host_weights_);
  }

  // Without -ngl, the GPU takes every layer but its experts, from the head down, and then the experts too.
  Placement place(Choice choice) {
    if (budgets_[kGpu].device == nullptr) return {};
    const int all = layers_ + 1;
    const int host_experts = std::clamp(settings_.cpu_moe_layers, 0, layers_);
    if (settings_.gpu_layers || !settings_.fit)
      return {std::clamp(settings_.gpu_layers.value_or(all), 0, all), host_experts};

    const bool has_experts = std::ranges::any_of(model_.program.stages[0].ops,
                                                 [](const Op& op) { return std::holds_alternative<Experts>(op); });
    const int movable_experts = has_experts ? layers_ - host_experts : 0;
    const auto at_level = [&](int level) {
      return Placement{std::min(level, all), host_experts + movable_experts - std::max(level - all, 0)};
    };
    return at_level(largest(1, all + movable_experts, [&](int level) {
      choice.placement = at_level(level);
      return has_room(kGpu, choice, settings_.fit_margin);
    }));
  }

  void widen_step(Choice& choice, int limit, size_t margin) {
    while (!settings_.step_tokens && choice.step < limit &&
           fits({choice.placement, choice.context, 2 * choice.step}, margin)) {
      choice.step *= 2;
    }
  }

  void add_sequences(Choice& choice, int limit, size_t margin, size_t most_bytes) {
    const int most = std::min(limit, settings_.most_sequences) - settings_.sequences;
    Choice wider = choice;
    choice.extra_sequences = largest(choice.extra_sequences + 1, most, [&](int extra) {
      wider.extra_sequences = extra;
      return fits(wider, margin) && total_bytes(wider) <= most_bytes;
    });
  }

  size_t spill_bytes(const Plan& plan) const {
    const size_t used = plan.footprints[kHost].total() + bytes_of(plan.streamed);
    const size_t left = budgets_[kHost].bytes - std::min(budgets_[kHost].bytes, used + settings_.fit_margin);
    return std::min(settings_.cache_ram.value_or(std::min(left / 2, kMostSpilled)), left);
  }

  // Streaming gets what layers and context have left, and what a narrower step frees.
  Choice with_streaming(const Choice& plain, size_t margin) {
    Choice best = plain;
    double most_saved = 0;
    for (int step = plain.step; step >= settings_.step_tokens.value_or(kSmallestStep); step /= 2) {
      for (const bool experts : {true, false}) {
        for (const size_t buffer : kStreamBuffers) {
          Choice choice{plain.placement, plain.context, step, plain.extra_sequences};
          const int tokens = std::min(capacity(choice).step_tokens, plain.context);
          choice.placement.streaming = {buffer, tokens, experts};
          const std::vector<StreamedRun> runs = streamed_runs(model_, choice.placement);
          const double saved = seconds_saved(runs, tokens);
          // The weights come from the file, whose pages need RAM beside the CPU's own copy.
          if (saved <= most_saved || !has_room(kHost, choice, bytes_of(runs)) || !has_room(kGpu, choice, margin))
            continue;
          best = choice;
          most_saved = saved;
        }
      }
    }
    return best;
  }

  // `limit` itself, or a whole number of pages, or 0.
  int largest_context(Choice choice, int limit, size_t margin) {
    const auto context_of = [&](int pages) { return std::min(pages * kPageTokens, limit); };
    return context_of(largest(1, ceil_div(limit, kPageTokens), [&](int pages) {
      choice.context = context_of(pages);
      return fits(choice, margin);
    }));
  }

  [[noreturn]] void refuse(const Choice& choice) {
    const Side side = has_room(kGpu, choice, 0) ? kHost : kGpu;
    const int context = largest_context(choice, choice.context, 0);
    std::string advice =
        context == 0 ? "no context is small enough" : fmt::format("-c {} is the most that fits", context);
    if (side == kGpu) {
      Choice fewer = choice;
      const int layers = largest(1, choice.placement.gpu_layers, [&](int count) {
        fewer.placement.gpu_layers = count;
        return has_room(kGpu, fewer, 0);
      });
      advice = fmt::format("-ngl {} is the most that fits this context, and with -ngl {}, {}", layers,
                           choice.placement.gpu_layers, advice);
    }
    fail("the model needs {} MiB on {} for a context of {}, but {} MiB is free; {}", mib(measure(choice, side).total()),
         budgets_[side].device->name(), choice.context, budgets_[side].bytes >> 20, advice);
  }

  const Model& model_;
  const LoadSettings& settings_;
  const PerSide<Budget>& budgets_;
  const int layers_;
  const int wanted_context_;
  size_t host_weights_ = 0;  // bytes that the CPU keeps in RAM beside a short context
  SplitProgram split_, companion_;
  std::optional<Placement> split_placement_;
};

std::string share_of(Side side, const Plan& plan, const ModelFacts& facts) {
  const Placement& placement = plan.placement;
  const int all = facts.layers + 1;
  const int layers = side == kGpu ? placement.gpu_layers : all - placement.gpu_layers;
  std::string share = fmt::format("{} of {} layers", layers, all);
  const int first_on_gpu = all - placement.gpu_layers;
  if (const int experts = placement.cpu_moe_layers - first_on_gpu; experts > 0) {
    share += fmt::format(" {} the experts of {}", side == kGpu ? "without" : "and", experts);
  }
  return share;
}

std::string streaming_of(const Plan& plan, const std::string& gpu) {
  if (plan.streamed.empty()) return fmt::format("prompts do not stream the CPU's weights through {}", gpu);
  const auto [soonest, latest] = std::ranges::minmax(plan.streamed, {}, &StreamedRun::least_tokens);
  return fmt::format(
      "prompts of {} tokens or more stream {} MiB of the CPU's weights through {}{}", latest.least_tokens,
      mib(bytes_of(plan.streamed)), gpu,
      soonest.least_tokens < latest.least_tokens ? fmt::format(", and a part from {} on", soonest.least_tokens) : "");
}

}  // namespace

Plan make_plan(const Model& model, const LoadSettings& settings, const PerSide<Budget>& budgets) {
  Planner planner(model, settings, budgets);
  return planner.plan(planner.choose());
}

std::optional<Plan> plan_free_drafter(const Model& model, const Model& drafted, const LoadSettings& settings,
                                      const PerSide<Budget>& budgets) {
  const Choice choice = Planner(model, settings, budgets).choose();
  Planner planner(drafted, settings, budgets);
  return planner.can_draft(choice) ? std::optional(planner.plan(choice)) : std::nullopt;
}

std::vector<std::string> describe(const Plan& plan, const ModelFacts& facts, const PerSide<Budget>& budgets) {
  std::vector<std::string> lines{fmt::format("context {} (trained for {}), {} tokens a step", plan.capacity.context,
                                             facts.trained_context, plan.capacity.step_tokens)};
  for (const Side side : {kGpu, kHost}) {
    const Footprint& bytes = plan.footprints[side];
    if (bytes.total() == 0) continue;
    const Device& device = *budgets[side].device;
    lines.push_back(fmt::format("{} ({}): {}; {} MiB of {} free ({} weights, {} cache, {} scratch)", device.name(),
                                device.description(), share_of(side, plan, facts), mib(bytes.total()),
                                budgets[side].bytes >> 20, mib(bytes.weights), mib(bytes.cache), mib(bytes.scratch)));
  }
  if (plan.footprints[kHost].weights != 0 && plan.footprints[kGpu].weights != 0) {
    lines.push_back(streaming_of(plan, budgets[kGpu].device->name()));
  }
  if (plan.capacity.running > 1 || plan.capacity.spill_bytes > 0) {
    lines.push_back(
        fmt::format("{} at once; up to {} MiB more of RAM keeps prompts that leave the cache",
                    plan.capacity.running == 1 ? "1 request" : fmt::format("{} requests", plan.capacity.running),
                    plan.capacity.spill_bytes >> 20));
  }
  return lines;
}

}  // namespace hearth
