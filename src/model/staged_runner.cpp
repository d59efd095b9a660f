#include "model/staged_runner.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <map>

#include "base/error.h"
#include "model/drafters/companion.h"
#include "model/drafters/trimmed_head.h"

namespace hearth {
namespace {

bool takes_twin(const Leg& leg, const Span& span) {
  return leg.twin && span.role == Role::prompt && std::ssize(span.tokens) >= leg.twin->least_tokens;
}

// Then so has a drafter.
bool has_one_leg(const std::vector<Leg>& legs) { return std::ranges::count(legs, false, &Leg::drafts) == 1; }

bool drafts(const Step& step) { return !step.spans.empty() && step.spans[0].role == Role::draft; }

class StagedRunner final : public Runner {
 public:
  StagedRunner(SplitProgram split, const RunnerShape& shape, HeadChooser heads,
               PerSide<std::shared_ptr<Device>> devices)
      : shape_(shape),
        legs_(std::move(split.legs)),
        has_one_leg_(has_one_leg(legs_)),
        heads_(std::move(heads)),
        values_(split.programs[kHost].values),
        devices_(std::move(devices)),
        exchange_(values_.size()),
        last_picks_(shape.capacity.sequences) {
    for (const Side side : {kGpu, kHost}) {
      Program& program = split.programs[side];
      if (!program.stages.empty()) executables_[side] = devices_[side]->load(std::move(program), shape.capacity);
    }
  }

  const RunnerShape& shape() const override { return shape_; }

  void submit(Step step) override {
    check_step(step, shape_.capacity);
    if (drafts(step) && !shape_.has_drafter) fail("a step has draft spans, but the model has no drafter");
    if (!has_one_leg_) resolve_last_picks(step);
    heads_.watch(step);
    if (drafts(step) || !shape_.has_drafter) step.whole_vocabulary |= heads_.wants_whole_vocabulary(step);
    if (std::ranges::any_of(step.spans, [&](const Span& span) { return streams(span); })) {
      run_apart(std::move(step));
    } else {
      start(std::move(step));
    }
  }

  StepResult collect() override {
    if (finished_.empty()) finish_oldest();
    StepResult result = std::move(finished_.front());
    finished_.pop_front();
    return result;
  }

  void commit(int sequence, int kept_guesses) override {
    for_each_executable([&](Executable& each) { each.commit(sequence, kept_guesses); });
  }

  size_t bytes_of(Unit unit) const override {
    size_t bytes = 0;
    for_each_executable([&](const Executable& each) { bytes += each.bytes_of(unit); });
    return bytes;
  }

  void copy(Unit unit, int from, int to) override {
    for_each_executable([&](Executable& each) { each.copy(unit, from, to); });
  }

  void save(Unit unit, int index, std::span<uint8_t> bytes) override {
    for_each_executable([&](Executable& each) {
      each.save(unit, index, bytes);
      bytes = bytes.subspan(each.bytes_of(unit));
    });
  }

  void restore(Unit unit, int index, std::span<const uint8_t> bytes) override {
    for_each_executable([&](Executable& each) {
      each.restore(unit, index, bytes);
      bytes = bytes.subspan(each.bytes_of(unit));
    });
  }

 private:
  void for_each_executable(const std::function<void(Executable&)>& act) const {
    for (const auto& executable : executables_) {
      if (executable) act(*executable);
    }
  }

  bool streams(const Span& span) const {
    return std::ranges::any_of(legs_, [&](const Leg& leg) { return takes_twin(leg, span); });
  }

  // A span that streams must be alone in its step.
  void start(Step step) {
    for (const Leg& leg : legs_) {
      if (leg.drafts != drafts(step)) continue;
      for (const int id : leg.first_exchanged) {
        std::vector<std::vector<float>>& spares = spares_[values_[id].width];
        if (spares.empty()) continue;
        exchange_[id] = std::move(spares.back());
        spares.pop_back();
      }
      if (step.spans.size() == 1 && takes_twin(leg, step.spans[0])) {
        executables_[kHost]->run(leg.stage - 1, step, exchange_);
        executables_[kGpu]->run(leg.twin->stage, step, exchange_);
        executables_[kHost]->run(leg.stage + 1, step, exchange_);
      } else {
        executables_[leg.side]->run(leg.stage, step, exchange_);
      }
      for (const int id : leg.last_exchanged) spares_[values_[id].width].push_back(std::move(exchange_[id]));
    }
    running_.push_back(std::move(step));
  }

  // Streaming rounds differently, which must not reach the other sequences of the step.
  void run_apart(Step step) {
    StepResult results(step.spans.size());
    const auto run_spans = [&](const std::vector<size_t>& indices) {
      Step part;
      for (const size_t index : indices) part.spans.push_back(std::move(step.spans[index]));
      start(std::move(part));
      finish_oldest();
      for (size_t i = 0; i < indices.size(); ++i) results[indices[i]] = std::move(finished_.back()[i]);
      finished_.pop_back();
    };
    std::vector<size_t> others;
    for (size_t index = 0; index < step.spans.size(); ++index) {
      streams(step.spans[index]) ? run_spans({index}) : others.push_back(index);
    }
    if (!others.empty()) run_spans(others);
    finished_.push_back(std::move(results));
  }

  void finish_oldest() {
    const StepResult& result = finished_.emplace_back(executables_[legs_.back().side]->collect());
    const std::vector<Span>& spans = running_.front().spans;
    for (size_t i = 0; i < spans.size(); ++i) {
      if (spans[i].sampling) last_picks_[spans[i].sequence] = result[i].picked;
    }
    running_.pop_front();
  }

  // The device that picks is not the one that embeds, so the token has to come through the host.
  void resolve_last_picks(Step& step) {
    while (!running_.empty()) finish_oldest();
    for (Span& span : step.spans) resolve_last_pick(span, last_picks_[span.sequence]);
  }

  RunnerShape shape_;
  std::vector<Leg> legs_;
  bool has_one_leg_;
  HeadChooser heads_;
  std::vector<ValueShape> values_;
  PerSide<std::shared_ptr<Device>> devices_;  // outlive their executables
  PerSide<std::unique_ptr<Executable>> executables_;
  Exchange exchange_;
  std::map<int, std::vector<std::vector<float>>> spares_;  // by width, so that all layers use the same few buffers
  std::deque<Step> running_;
  std::deque<StepResult> finished_;
  std::vector<Token> last_picks_;  // by sequence
};

}  // namespace

std::unique_ptr<Runner> make_staged_runner(const Model& model, const Placement& placement, const Capacity& capacity,
                                           PerSide<std::shared_ptr<Device>> devices) {
  const bool on_gpu = placement.gpu_layers > 0;
  SplitProgram split = split_program(model, placement);
  const RunnerShape shape{.vocabulary = model.facts.vocabulary,
                          .window = model.facts.window,
                          .recurrent = model.facts.recurrent,
                          .prompt_alignment = on_gpu ? kPageTokens : 1,
                          .roles_agree = !on_gpu,
                          .asynchronous = on_gpu && has_one_leg(split.legs),
                          .has_drafter = model.first_draft_op.has_value(),
                          .embedding = model.facts.embedding,
                          .capacity = capacity};
  auto runner =
      std::make_unique<StagedRunner>(std::move(split), shape, HeadChooser(model.program, capacity.sequences), devices);
  if (!model.companion) return runner;
  return pair_runners(std::move(runner), make_staged_runner(*model.companion, companion_placement(model, placement),
                                                            companion_capacity(model, capacity), std::move(devices)));
}

void resolve_last_pick(Span& span, Token picked) {
  if (span.tokens.front() == kLastPick) span.tokens.front() = picked;
  if (span.sampling) std::ranges::replace(span.sampling->recent, kLastPick, picked);
}

}  // namespace hearth
