#include "model/drafters/companion.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/error.h"
#include "model/drafters/trimmed_head.h"
#include "model/staged_runner.h"

namespace hearth {
namespace {

// The pool of window pages is freed behind the model's window. A companion that sees further uses the other pool's
// numbers for both.
bool follows_window(int model_window, int companion_window) { return companion_window <= model_window; }

class PairedRunner final : public Runner {
 public:
  PairedRunner(std::unique_ptr<Runner> model, std::unique_ptr<Runner> companion, const Program& companion_program)
      : model_(std::move(model)),
        companion_(std::move(companion)),
        shape_(model_->shape()),
        follows_window_(follows_window(shape_.window, companion_->shape().window)),
        heads_(companion_program, shape_.capacity.sequences),
        sequences_(shape_.capacity.sequences) {
    shape_.has_drafter = true;
    shape_.asynchronous = false;  // each needs the other's picks
  }

  const RunnerShape& shape() const override { return shape_; }

  void submit(Step step) override {
    check_step(step, shape_.capacity);
    catch_up();
    for (Span& span : step.spans) resolve_last_pick(span, sequences_[span.sequence].last_pick);
    StepResult result = !step.spans.empty() && step.spans[0].role == Role::draft ? draft(step) : advance(step);
    for (size_t i = 0; i < result.size(); ++i) {
      if (step.spans[i].sampling) sequences_[step.spans[i].sequence].last_pick = result[i].picked;
    }
    results_.push_back(std::move(result));
  }

  StepResult collect() override {
    if (results_.empty()) fail("no step is waiting to be collected");
    StepResult result = std::move(results_.front());
    results_.pop_front();
    return result;
  }

  // The companion never sees a wrong guess but its own, so it needs no rollback.
  void commit(int sequence, int kept_guesses) override {
    model_->commit(sequence, kept_guesses);
    std::optional<Span>& guessing = sequences_[sequence].guessing;
    if (!guessing) return;
    guessing->tokens.resize(kept_guesses + 1);
    owe(*std::exchange(guessing, std::nullopt));
  }

  size_t bytes_of(Unit unit) const override {
    size_t bytes = model_->bytes_of(unit);
    for (const Unit own : companion_units(unit)) bytes += companion_->bytes_of(own);
    return bytes;
  }

  void copy(Unit unit, int from, int to) override {
    for_each_part(unit, [&](Runner& runner, Unit own) { runner.copy(own, from, to); });
  }

  void save(Unit unit, int index, std::span<uint8_t> bytes) override {
    for_each_part(unit, [&](Runner& runner, Unit own) {
      runner.save(own, index, bytes);
      bytes = bytes.subspan(runner.bytes_of(own));
    });
  }

  void restore(Unit unit, int index, std::span<const uint8_t> bytes) override {
    for_each_part(unit, [&](Runner& runner, Unit own) {
      runner.restore(own, index, bytes);
      bytes = bytes.subspan(runner.bytes_of(own));
    });
  }

 private:
  struct Sequence {
    Token last_pick = 0;
    std::optional<Span> guessing;  // until its commit
    std::vector<Token> cached;     // by this round's draft spans, from `round_start` on
    int round_start = 0;
  };

  std::vector<Unit> companion_units(Unit unit) const {
    if (follows_window_ || unit == Unit::state) return {unit};
    return unit == Unit::page ? std::vector{Unit::page, Unit::window_page} : std::vector<Unit>();
  }

  template <class Act>
  void for_each_part(Unit unit, const Act& act) {
    catch_up();
    act(*model_, unit);
    for (const Unit own : companion_units(unit)) act(*companion_, own);
  }

  Span for_companion(Span span) const {
    if (!follows_window_) span.window_pages = span.pages;
    for (Token& token : span.tokens) token = token < companion_->shape().vocabulary ? token : 0;
    return span;
  }

  StepResult draft(const Step& step) {
    Step own{.whole_vocabulary = heads_.wants_whole_vocabulary(step)};
    for (const Span& given : step.spans) {
      Span& span = own.spans.emplace_back(for_companion(given));
      span.role = Role::generated;
      Sequence& sequence = sequences_[given.sequence];
      if (span.draft_depth == 0) {
        sequence.cached.clear();
        sequence.round_start = span.position;
      }
      if (companion_->shape().recurrent) {
        span.sequence += shape_.capacity.sequences;
        if (span.draft_depth == 0) companion_->copy(Unit::state, given.sequence, span.sequence);
      } else {
        sequence.cached.push_back(given.tokens[0]);
      }
    }
    companion_->submit(std::move(own));
    StepResult result = companion_->collect();
    for (SpanResult& each : result) each.picked = each.picked < shape_.vocabulary ? each.picked : 0;
    return result;
  }

  StepResult advance(const Step& step) {
    heads_.watch(step);
    model_->submit(step);
    for (const Span& span : step.spans) {
      sequences_[span.sequence].guessing = span.guesses > 0 ? std::optional(span) : std::nullopt;
      if (span.guesses == 0) owe(span);
    }
    catch_up();
    return model_->collect();
  }

  // Notes tokens that the companion has to see, less those that it has cached while drafting.
  void owe(const Span& taken) {
    Sequence& sequence = sequences_[taken.sequence];
    if (sequence.round_start != taken.position) sequence.cached.clear();
    const auto first = std::ranges::mismatch(taken.tokens, sequence.cached).in1;
    sequence.cached.clear();
    if (first == taken.tokens.end()) return;
    const int position = taken.position + static_cast<int>(first - taken.tokens.begin());
    owed_.spans.push_back(for_companion(
        {taken.sequence, position, taken.role, {first, taken.tokens.end()}, taken.pages, taken.window_pages}));
  }

  // Commits are gathered into one step, which runs before anything else can touch their pages.
  void catch_up() {
    if (owed_.spans.empty()) return;
    companion_->submit(std::exchange(owed_, {}));
    companion_->collect();
  }

  std::unique_ptr<Runner> model_, companion_;
  RunnerShape shape_;
  bool follows_window_;
  HeadChooser heads_;
  std::vector<Sequence> sequences_;
  Step owed_;
  std::deque<StepResult> results_;
};

}  // namespace

Placement companion_placement(const Model& model, const Placement& placement) {
  const int all = model.companion->facts.layers + 1;
  if (placement.gpu_layers == 0) return {};
  Placement whole{.gpu_layers = std::min(model.companion_gpu_layers, all),
                  .shares = std::vector<double>(gpus_of(placement)[0])};
  whole.shares.back() = 1;
  return whole;
}

Capacity companion_capacity(const Model& model, Capacity capacity) {
  const ModelFacts& facts = model.companion->facts;
  if (!follows_window(model.facts.window, facts.window)) capacity.window_pages = capacity.pages;
  if (facts.recurrent) capacity.sequences += capacity.running;  // drafts advance a copy of the state
  capacity.step_outputs = capacity.running;
  capacity.guesses = 0;
  return capacity;
}

std::unique_ptr<Runner> pair_runners(std::unique_ptr<Runner> model, std::unique_ptr<Runner> companion,
                                     const Program& companion_program) {
  return std::make_unique<PairedRunner>(std::move(model), std::move(companion), companion_program);
}

}  // namespace hearth
