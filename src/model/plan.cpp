#include "model/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>

#include "base/error.h"
#include "base/portable.h"
#include "model/search.h"
#include "model/split/balance.h"
#include "model/work.h"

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
constexpr size_t kTrifle = size_t{8} << 20;
constexpr size_t kAnyBytes = size_t{1} << 60;
constexpr size_t kMostSpilled = size_t{8} << 30;

void check_range(std::string_view what, int value, int low, int high) {
  if (value < low || value > high) fail("{} is {}; it must be from {} to {}", what, value, low, high);
}

struct Choice {
  Placement placement;
  int context = 0;
  int step = 0;
  int extra_sequences = 0;  // beyond those that the user asked for
  int extra_guesses = 0;    // likewise

  bool operator==(const Choice&) const = default;
};

// Less a little, as a drafter's matrices may be the model's over again.
size_t host_matrix_bytes(const PlacedModel& placed) {
  double bytes = 0;
  for (const Work::Matrix& matrix : Work(placed.split.programs[kHost]).matrices) bytes += matrix.all_bytes;
  return static_cast<size_t>(0.98 * bytes);
}

double over(size_t bytes, size_t limit) { return static_cast<double>(bytes) - static_cast<double>(limit); }

// The first rule that matches one of an operation's weights decides.
std::vector<Pin> pins_of(const Model& model, const LoadSettings& settings) {
  std::vector<Pin> pins;
  if (settings.tensor_rules.empty() && !settings.cache_on_host) return pins;
  for (const Op& op : model.program.stages[0].ops) {
    std::vector<MatrixUse> uses = matrices_of(op);
    if (const auto* embed = std::get_if<Embed>(&op)) uses.push_back({&embed->table, 1});
    const auto rule = std::ranges::find_if(settings.tensor_rules, [&](const TensorRule& each) {
      return std::ranges::any_of(uses, [&](const MatrixUse& use) { return each.matches(use.weight->name); });
    });
    const bool remembers =
        std::holds_alternative<Attention>(op) || (has_state(op) && !std::holds_alternative<Carry>(op));
    pins.push_back(remembers && settings.cache_on_host   ? Pin::host
                   : rule == settings.tensor_rules.end() ? Pin::none
                   : rule->on_gpu                        ? Pin::gpu
                                                         : Pin::host);
  }
  return pins;
}

class Planner {
 public:
  Planner(const Model& model, const LoadSettings& settings, const PerSide<Budget>& budgets, const Placement& split,
          std::shared_ptr<const PlacedModel> placed = nullptr)
      : model_(model),
        settings_(settings),
        budgets_(budgets),
        layers_(model.facts.layers),
        wanted_context_(settings.context.value_or(0) != 0 ? *settings.context : model.facts.trained_context),
        members_(gpus_of({.gpu_layers = 1, .shares = split.shares, .by_tensor = true})),
        scales_(model, budgets, std::move(placed)) {
    check_range("the context", wanted_context_, 1, kMostPositions);
    check_range("the number of cached positions", settings.cache_tokens, 0, kMostPositions);
    check_range("the number of tokens in a step", settings.step_tokens.value_or(1), 1, 1 << 16);
    check_range("the number of sequences", settings.sequences, 1, kMostSequences);
  }

  // Starts from the least that the user accepts, and then spends what is left in the order of what helps most.
  Choice choose(const Placement& split) {
    const size_t margin = settings_.fit_margin;
    Choice choice{split, smallest_context(settings_.fit_context), settings_.step_tokens.value_or(kSmallestStep)};
    choice.placement.pins = pins_of(model_, settings_);
    if (!jump_ahead(choice)) {
      start_from_least(choice);
      spend_before_context(choice, margin);
    }
    lengthen_context(choice, margin);
    spend_after_context(choice, margin);
    return choice;
  }

  // With the layers and the context of a plan that was made without this model's drafter. All else may give way.
  std::optional<Choice> choose_beside(const Plan& plain) {
    const size_t margin = settings_.fit_margin / 2;
    const int further = plain.capacity.running - settings_.sequences;
    Choice choice{plain.placement, plain.capacity.context, plain.capacity.step_tokens, further, kUsefulGuesses};
    choice.placement.streaming = {};
    if (!make_room(choice, margin)) return std::nullopt;
    raise(choice, &Choice::extra_sequences, further, margin);
    return plain.streamed.empty() ? choice : with_streaming(choice, margin);
  }

  int longest_beside(const Plan& plan) {
    Choice choice{plan.placement, std::min(kPageTokens, wanted_context_),
                  settings_.step_tokens.value_or(std::min(plan.capacity.step_tokens, kHostStep))};
    choice.placement.streaming = {};
    note_host_weights(choice.placement);
    host_weights_ = std::max(host_weights_, host_matrix_bytes(*scales_.place(choice.placement)));
    if (excess(plan.footprints, plan.placement, 0) <= 0)
      choice.context = std::min(plan.capacity.context, wanted_context_);
    // As when the user sets the context, it may take the margin if the plan has needed that.
    const bool has_margin = excess(plan.footprints, plan.placement, settings_.fit_margin / 4) <= 0;
    lengthen_context(choice, has_margin ? settings_.fit_margin : 0);
    return choice.context > kPageTokens || fits(choice, 0) ? choice.context : 0;
  }

  // Guesses come last, and may have half of the margin, as a fitted context leaves nothing else.
  Plan plan(Choice choice) {
    const auto guess = [&](int limit, size_t most_bytes) {
      const int extra = std::min(limit, settings_.guesses) - settings_.least_guesses;
      raise(choice, &Choice::extra_guesses, extra, settings_.fit_margin / 2, most_bytes);
    };
    guess(on_gpu(choice) ? kMostGpuGuesses : kUsefulGuesses, kAnyBytes);
    if (!on_gpu(choice)) guess(choice.step, little_more_than(choice));
    Plan plan = plan_of(choice);
    plan.capacity.spill_bytes = spill_bytes(plan);
    return plan;
  }

 private:
  bool on_gpu(const Choice& choice) const {
    return std::ranges::any_of(gpus_of(choice.placement), [&](Side side) { return budgets_[side].device->is_gpu(); });
  }

  // Where all that comes before the context fits, one try shows it.
  bool jump_ahead(Choice& choice) {
    const bool needs_balance = members_.size() > 1 && !choice.placement.by_tensor;
    if (budgets_[members_[0]].device == nullptr || needs_balance ||
        settings_.gpu_layers.value_or(kAllLayers) <= layers_)
      return false;
    Choice ample = choice;
    ample.placement.gpu_layers = layers_ + 1;
    ample.placement.cpu_moe_layers = std::clamp(settings_.cpu_moe_layers, 0, layers_);
    ample.placement.gpu_embeddings = true;
    ample.step = settings_.step_tokens.value_or(on_gpu(ample) ? kGpuStep : kHostStep);
    ample.extra_sequences = std::max(extra_sequences(kUsefulSequences), 0);
    if (!fits(ample, settings_.fit_margin)) return false;
    choice = ample;
    return true;
  }

  // Gives up what helps least, until the rest fits.
  bool make_room(Choice& choice, size_t margin) {
    const auto narrow = [&](int step, int sequences) {
      choice.step = settings_.step_tokens.value_or(std::min(choice.step, step));
      choice.extra_sequences = std::clamp(extra_sequences(sequences), 0, choice.extra_sequences);
      return fits(choice, margin);
    };
    note_host_weights(choice.placement);
    if (fits(choice, margin) || narrow(kHostStep, 2)) return true;  // the second request is for an agent's side jobs
    choice.placement.gpu_embeddings = false;
    balance(choice);
    note_host_weights(choice.placement);
    return fits(choice, margin) || narrow(kHostStep / 2, 1);
  }

  void start_from_least(Choice& choice) {
    choice.placement = place(choice);
    note_host_weights(choice.placement);
    if (!fits(choice, 0)) choice.context = smallest_context(last_resort());
    if (!fits(choice, 0)) balance(choice);
    if (!has_room(kGpu, choice, 0) || !has_room(kHost, choice, 0)) refuse(choice);
    if (!fits(choice, 0)) host_weights_ = 0;  // the user's context has already taken their room
  }

  void spend_before_context(Choice& choice, size_t margin) {
    // Where the user's settings already reach into the margin, a usable step may take some more of it.
    widen_step(choice, kHostStep, fits(choice, margin) ? margin : margin / 4);
    if (choice.placement.gpu_layers > layers_) {
      Choice whole = choice;
      whole.placement.gpu_embeddings = true;
      // The head may be that table. In a layer split a step waits for the host anyway.
      const Side first = gpus_of(choice.placement)[0];
      const bool is_free = measure(choice, first).weights == measure(whole, first).weights;
      const bool helps = choice.placement.by_tensor || gpus_of(choice.placement).size() == 1;
      if ((is_free || helps) && has_room(kGpu, whole, is_free ? 0 : margin)) choice = whole;
    }
    if (on_gpu(choice)) widen_step(choice, kGpuStep, margin);
    raise(choice, &Choice::extra_sequences, extra_sequences(kUsefulSequences), margin);
  }

  void lengthen_context(Choice& choice, size_t margin) {
    const auto lengthen = [&] {
      choice.context = std::max(choice.context, largest_context(choice, choice.context, wanted_context_, margin));
    };
    lengthen();
    if (balance(choice)) lengthen();
  }

  void spend_after_context(Choice& choice, size_t margin) {
    if (choice.context == wanted_context_)
      raise(choice, &Choice::extra_sequences, extra_sequences(kMostSequences), margin, little_more_than(choice));
    if (settings_.stream && on_gpu(choice) && !choice.placement.by_tensor) {
      choice = with_streaming(choice, has_room(kGpu, choice, margin) ? margin : margin / 4);
    }
  }

  int extra_sequences(int limit) const { return std::min(limit, settings_.most_sequences) - settings_.sequences; }

  bool has_experts() const {
    return std::ranges::any_of(model_.program.stages[0].ops,
                               [](const Op& op) { return std::holds_alternative<Experts>(op); });
  }

  int last_resort() const { return std::min({settings_.fit_context, kLastResortContext, wanted_context_}); }

  void note_host_weights(const Placement& placement) {
    const int step = std::max(settings_.step_tokens.value_or(kSmallestStep), kHostStep);
    host_weights_ = scales_.weigh(placement, capacity({placement, last_resort(), step}), kHost).weights;
  }

  int smallest_context(int floor) const {
    return settings_.fit && !settings_.context ? std::clamp(floor, 1, wanted_context_) : wanted_context_;
  }

  Capacity capacity(const Choice& choice) const {
    const bool on_gpu = this->on_gpu(choice);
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

  // The searches come back to the same few choices.
  const PerSide<Footprint>& footprints(const Choice& choice) {
    const auto known = std::ranges::find(measured_, choice, &Measured::first);
    if (known != measured_.end()) return known->second;
    return measured_.emplace_back(choice, scales_.weigh(choice.placement, capacity(choice))).second;
  }

  Plan plan_of(const Choice& choice) {
    return {choice.placement, capacity(choice), footprints(choice), streamed_runs(model_, choice.placement),
            scales_.place(choice.placement)};
  }

  Footprint measure(const Choice& choice, Side side) { return footprints(choice)[side]; }

  size_t total_bytes(const Choice& choice) {
    const PerSide<Footprint>& all = footprints(choice);
    return all[kHost].total() + gpu_bytes(all) + program_bytes(model_.facts, {choice.placement, capacity(choice)});
  }

  // RAM that is set aside for further requests and deep guesses is seldom touched, and so makes the plan less true.
  size_t little_more_than(const Choice& choice) {
    return total_bytes(choice) + std::max(total_bytes(choice) / (on_gpu(choice) ? 16 : 32), kTrifle);
  }

  // Bytes that a side lacks, or less than 0 if it has some to spare.
  double excess_on(Side side, const PerSide<Footprint>& all, size_t margin) const {
    return over(all[side].total() == 0 ? 0 : all[side].total() + margin, budgets_[side].bytes);
  }

  Side fullest_gpu(const PerSide<Footprint>& all, size_t margin) const {
    return std::ranges::max(members_, {}, [&](Side side) { return excess_on(side, all, margin); });
  }

  double gpu_excess(const PerSide<Footprint>& all, size_t margin) const {
    return gpu_bytes(all) == 0 ? over(0, kAnyBytes) : excess_on(fullest_gpu(all, margin), all, margin);
  }

  // The CPU leaves weights in the file when RAM is short, which is too high a price for a longer context.
  double excess(const PerSide<Footprint>& all, const Placement& placement, size_t margin) const {
    const double left_out = placement.gpu_embeddings ? 0 : over(host_weights_, all[kHost].weights);
    const double host = excess_on(kHost, all, margin);
    return std::max(gpu_excess(all, margin), left_out > 0 ? left_out + std::max(host, 0.0) : host);
  }

  double excess(const Choice& choice, size_t margin) { return excess(footprints(choice), choice.placement, margin); }
  bool fits(const Choice& choice, size_t margin) { return excess(choice, margin) <= 0; }

  // kGpu stands for all of them.
  bool has_room(Side side, const Choice& choice, size_t margin) {
    const PerSide<Footprint>& all = footprints(choice);
    return (side == kHost ? excess_on(kHost, all, margin) : gpu_excess(all, margin)) <= 0;
  }

  // Moves layers between the GPUs until they are about equally full, and says whether it moved any.
  bool balance(Choice& choice) {
    const Placement before = choice.placement;
    if (!settings_.shares.empty() || before.by_tensor || before.gpu_layers == 0 || members_.size() < 2) return false;
    choice.placement = balance_layers(before, members_, budgets_, settings_.fit_margin, [&](const Placement& tried) {
      choice.placement = tried;
      return footprints(choice);
    });
    return layer_counts(choice.placement) != layer_counts(before);
  }

  // Without -ngl, the GPU takes every layer but its experts, from the head down, and then the experts too.
  Placement place(Choice choice) {
    const int all = layers_ + 1;
    choice.placement.gpu_layers = all;
    if (budgets_[members_[0]].device == nullptr) return {};
    const int host_experts = std::clamp(settings_.cpu_moe_layers, 0, layers_);
    const int movable_experts = has_experts() ? layers_ - host_experts : 0;
    const auto move_to = [&](int gpu_layers, int cpu_moe_layers) {
      choice.placement.gpu_layers = gpu_layers;
      choice.placement.cpu_moe_layers = cpu_moe_layers;
      balance(choice);
      return choice.placement;
    };
    if (settings_.gpu_layers || !settings_.fit || !on_gpu(choice)) {
      return move_to(std::clamp(settings_.gpu_layers.value_or(all), 0, all), host_experts);
    }
    Placement best{.cpu_moe_layers = host_experts + movable_experts};
    largest_within(1, all + movable_experts, [&](int level) {
      move_to(std::min(level, all), host_experts + movable_experts - std::max(level - all, 0));
      const double excess = gpu_excess(footprints(choice), settings_.fit_margin);
      if (excess <= 0) best = choice.placement;
      return excess;
    });
    return best;
  }

  void widen_step(Choice& choice, int limit, size_t margin) {
    for (Choice wider = choice; !settings_.step_tokens && choice.step < limit; choice = wider) {
      wider.step = std::min(2 * choice.step, limit);
      if (!fits(wider, margin)) return;
    }
  }

  // One of the choice's numbers, as far as fits.
  void raise(Choice& choice, int Choice::* number, int limit, size_t margin, size_t most_bytes = kAnyBytes) {
    if (limit <= choice.*number || !fits(choice, margin)) return;
    choice.*number = largest_within(choice.*number, limit, [&](int tried) {
      choice.*number = tried;
      return std::max(excess(choice, margin), over(total_bytes(choice), most_bytes));
    });
  }

  size_t spill_bytes(const Plan& plan) const {
    const size_t used = plan.footprints[kHost].total() + bytes_of(plan.streamed);
    const size_t left = budgets_[kHost].bytes - std::min(budgets_[kHost].bytes, used + settings_.fit_margin);
    const size_t usual = left / (settings_.neighbours != nullptr ? 8 : 2);  // a router holds four models
    return std::min(settings_.cache_ram.value_or(std::min(usual, kMostSpilled)), left);
  }

  // Streaming gets what layers and context have left, and what a narrower step frees.
  Choice with_streaming(const Choice& plain, size_t margin) {
    Choice best = plain;
    double most_saved = 0;
    for (int step = plain.step; step >= settings_.step_tokens.value_or(kSmallestStep); step /= 2) {
      Choice narrower = plain;
      narrower.step = step;
      for (const bool experts : {true, false}) {
        if (experts && !has_experts()) continue;
        for (const size_t buffer : kStreamBuffers) {
          Choice choice = narrower;
          const int tokens = std::min(capacity(choice).step_tokens, plain.context);
          choice.placement.streaming = {buffer, tokens, experts};
          const std::vector<StreamedRun> runs = streamed_runs(model_, choice.placement);
          const double saved = seconds_saved(runs, tokens);
          if (saved <= most_saved) continue;
          // A try is slow, so a buffer that is plainly too large gets none.
          if (buffer > std::ranges::min(kStreamBuffers) && !has_room(kGpu, narrower, margin + buffer)) continue;
          // The weights come from the file, whose pages need RAM beside the CPU's own copy.
          if (!has_room(kHost, choice, bytes_of(runs)) || !has_room(kGpu, choice, margin)) continue;
          best = choice;
          most_saved = saved;
        }
      }
    }
    return best;
  }

  // `limit` itself, or a whole number of pages, or less than `least` if that does not fit.
  int largest_context(Choice choice, int least, int limit, size_t margin) {
    const auto context_of = [&](int pages) { return std::min(pages * kPageTokens, limit); };
    return context_of(largest_within(ceil_div(least, kPageTokens), ceil_div(limit, kPageTokens), [&](int pages) {
      choice.context = context_of(pages);
      return excess(choice, margin);
    }));
  }

  [[noreturn]] void refuse(const Choice& choice) {
    const Side side = has_room(kGpu, choice, 0) ? kHost : fullest_gpu(footprints(choice), 0);
    const int context = largest_context(choice, 1, choice.context, 0);
    std::string advice =
        context == 0 ? "no context is small enough" : fmt::format("-c {} is the most that fits", context);
    if (side != kHost && on_gpu(choice)) {
      Choice fewer = choice;
      const int layers = largest_within(1, choice.placement.gpu_layers, [&](int count) {
        fewer.placement.gpu_layers = count;
        balance(fewer);
        return gpu_excess(footprints(fewer), 0);
      });
      advice = fmt::format("-ngl {} is the most that fits this context, and with -ngl {}, {}", layers,
                           choice.placement.gpu_layers, advice);
    }
    throw Misfit(fmt::format("the model needs {} MiB on {} for a context of {}, but {} MiB is free; {}",
                             mib(measure(choice, side).total()), budgets_[side].device->name(), choice.context,
                             budgets_[side].bytes >> 20, advice),
                 plan_of(choice));
  }

  const Model& model_;
  const LoadSettings& settings_;
  const PerSide<Budget>& budgets_;
  const int layers_;
  const int wanted_context_;
  const std::vector<Side> members_;  // that may get a share
  Scales scales_;
  size_t host_weights_ = 0;  // bytes that the CPU keeps in RAM beside a short context
  using Measured = std::pair<Choice, PerSide<Footprint>>;
  std::deque<Measured> measured_;
};

}  // namespace

Plan plan_on(const Model& model, const LoadSettings& settings, const PerSide<Budget>& budgets, const Placement& split) {
  Planner planner(model, settings, budgets, split);
  return planner.plan(planner.choose(split));
}

std::optional<Plan> plan_free_drafter(const Plan& plain, const Model& drafted, const LoadSettings& settings,
                                      const PerSide<Budget>& budgets) {
  Planner planner(drafted, settings, budgets, plain.placement);
  const std::optional<Choice> choice = planner.choose_beside(plain);
  if (!choice) return std::nullopt;
  Plan plan = planner.plan(*choice);
  plan.link_seconds = plain.link_seconds;
  plan.reason = plain.reason;
  return plan;
}

int largest_context(const Model& model, const Plan& plan, LoadSettings settings, const PerSide<Budget>& budgets) {
  settings.context = 0;
  return Planner(model, settings, budgets, plan.placement, plan.placed).longest_beside(plan);
}

size_t weights_left_in_file(const Plan& plan) {
  const size_t needed = host_matrix_bytes(*plan.placed);
  return needed - std::min(needed, plan.footprints[kHost].weights);
}

}  // namespace hearth
