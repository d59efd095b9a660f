#include "model/staged_runner.h"

#include <algorithm>
#include <deque>

namespace hearth {
namespace {

class StagedRunner final : public Runner {
 public:
  StagedRunner(SplitProgram split, const RunnerShape& shape, PerSide<std::unique_ptr<Device>> devices)
      : shape_(shape),
        order_(std::move(split.order)),
        devices_(std::move(devices)),
        exchange_(split.programs[kHost].values.size()),
        last_picks_(shape.capacity.sequences) {
    for (const Side side : {kGpu, kHost}) {
      Program& program = split.programs[side];
      if (!program.stages.empty()) executables_[side] = devices_[side]->load(std::move(program), shape.capacity);
    }
  }

  const RunnerShape& shape() const override { return shape_; }

  void submit(Step step) override {
    if (order_.size() > 1) resolve_last_picks(step);
    PerSide<int> next_stage{};
    for (const Side side : order_) executables_[side]->run(next_stage[side]++, step, exchange_);
    running_.push_back(std::move(step));
  }

  StepResult collect() override {
    if (finished_.empty()) finish_oldest();
    StepResult result = std::move(finished_.front());
    finished_.pop_front();
    return result;
  }

  void copy_state(int from_sequence, int to_sequence) override {
    for (const auto& executable : executables_) {
      if (executable) executable->copy_state(from_sequence, to_sequence);
    }
  }

 private:
  void finish_oldest() {
    const StepResult& result = finished_.emplace_back(executables_[order_.back()]->collect());
    const std::vector<Span>& spans = running_.front().spans;
    for (size_t i = 0; i < spans.size(); ++i) {
      if (spans[i].sampling) last_picks_[spans[i].sequence] = result[i].picked;
    }
    running_.pop_front();
  }

  // The device that picks is not the one that embeds, so the token has to come through the host.
  void resolve_last_picks(Step& step) {
    while (!running_.empty()) finish_oldest();
    for (Span& span : step.spans) {
      const Token picked = last_picks_[span.sequence];
      if (span.tokens.front() == kLastPick) span.tokens.front() = picked;
      if (span.sampling) std::ranges::replace(span.sampling->recent, kLastPick, picked);
    }
  }

  RunnerShape shape_;
  std::vector<Side> order_;
  PerSide<std::unique_ptr<Device>> devices_;  // outlive their executables
  PerSide<std::unique_ptr<Executable>> executables_;
  Exchange exchange_;
  std::deque<Step> running_;
  std::deque<StepResult> finished_;
  std::vector<Token> last_picks_;  // by sequence
};

}  // namespace

std::unique_ptr<Runner> make_staged_runner(const Model& model, const Placement& placement, const Capacity& capacity,
                                           PerSide<std::unique_ptr<Device>> devices) {
  const bool on_gpu = placement.gpu_layers > 0;
  SplitProgram split = split_program(model, placement);
  const RunnerShape shape{.vocabulary = model.facts.vocabulary,
                          .window = model.facts.window,
                          .recurrent = model.facts.recurrent,
                          .prompt_alignment = on_gpu ? kPageTokens : 1,
                          .roles_agree = !on_gpu,
                          .asynchronous = on_gpu && split.order.size() == 1,
                          .capacity = capacity};
  return std::make_unique<StagedRunner>(std::move(split), shape, std::move(devices));
}

}  // namespace hearth
