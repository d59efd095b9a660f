#include "model/staged_runner.h"

#include <algorithm>
#include <deque>
#include <future>
#include <map>

#include "base/error.h"
#include "model/drafters/companion.h"
#include "model/drafters/trimmed_head.h"
#include "model/split/relay.h"
#include "model/split/tensor_group.h"
#include "model/split/together.h"

namespace hearth {
namespace {

bool takes_twin(const Leg& leg, const Span& span) {
  return leg.twin && span.role == Role::prompt && std::ssize(span.tokens) >= leg.twin->least_tokens;
}

constexpr int kLeastGpuPiece = 256;

// Values on their way between devices.
struct Mailroom {
  Exchange exchange;
  std::map<int, std::vector<std::vector<float>>> spares;  // by width, so that all layers use the same few buffers
};

bool drafts(const Step& step) { return !step.spans.empty() && step.spans[0].role == Role::draft; }

class StagedRunner final : public Together<Runner> {
 public:
  StagedRunner(const Model& model, const Placement& placement, const Capacity& capacity,
               PerSide<std::shared_ptr<Device>> devices, std::vector<DeviceMemory> memory)
      : heads_(model.program, capacity.sequences),
        values_(model.program.values),
        devices_(std::move(devices)),
        last_picks_(capacity.sequences) {
    SplitProgram split = split_program(model, placement);
    legs_ = std::move(split.legs);
    has_one_leg_ = std::ranges::count(legs_, false, &Leg::drafts) == 1;  // then so has a drafter
    first_gpu_ = split.first_gpu;
    const std::vector<Side> gpus = gpus_of(placement);
    head_side_ = gpus.empty() ? kHost : placement.by_tensor ? first_gpu_ : gpus.back();
    const bool on_gpu = std::ranges::any_of(gpus, [&](Side side) { return devices_[side]->is_gpu(); });
    shape_ = {.vocabulary = model.facts.vocabulary,
              .window = model.facts.window,
              .recurrent = model.facts.recurrent,
              .prompt_alignment = on_gpu ? kPageTokens : 1,
              .roles_agree = !on_gpu,
              .asynchronous = on_gpu && has_one_leg_,
              .has_drafter = model.first_draft_op.has_value(),
              .embedding = model.facts.embedding,
              .capacity = capacity,
              .memory = std::move(memory)};
    if (!placement.by_tensor) relay_ = {static_cast<int>(gpus.size()), on_gpu ? kLeastGpuPiece : kPageTokens};
    load(split, placement.by_tensor && gpus.size() > 1, gpus);
  }

  ~StagedRunner() override { members_.clear(); }  // before their devices

  const RunnerShape& shape() const override { return shape_; }

  void submit(Step step) override {
    check_step(step, shape_.capacity);
    if (drafts(step) && !shape_.has_drafter) fail("a step has draft spans, but the model has no drafter");
    if (!has_one_leg_) resolve_last_picks(step);
    heads_.watch(step);
    if (drafts(step)) step.whole_vocabulary = heads_.wants_whole_vocabulary(step);
    if (std::ranges::any_of(step.spans, [&](const Span& span) { return streams(span); })) {
      run_apart(std::move(step));
    } else if (std::vector<Step> pieces = cut_for_relay(step, relay_); pieces.size() > 1) {
      run_relay(pieces);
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

 private:
  void load(SplitProgram& split, bool as_group, const std::vector<Side>& gpus) {
    const auto keep = [&](Side side, std::unique_ptr<Executable> executable) {
      executables_[side] = members_.emplace_back(std::move(executable)).get();
    };
    std::vector<Device*> group;
    std::vector<Program> shards;
    for (const Side side : gpus) {
      if (as_group) {
        group.push_back(devices_[side].get());
        shards.push_back(std::move(split.programs[side]));
      } else {
        keep(side, devices_[side]->load(std::move(split.programs[side]), shape_.capacity));
      }
    }
    if (as_group) keep(first_gpu_, load_tensor_group(group, std::move(shards), shape_.capacity));
    Program& host = split.programs[kHost];
    if (!host.stages.empty()) keep(kHost, devices_[kHost]->load(std::move(host), shape_.capacity));
    bytes_of(Unit::page);  // waits for the devices of other processes to load
  }

  bool streams(const Span& span) const {
    return std::ranges::any_of(legs_, [&](const Leg& leg) { return takes_twin(leg, span); });
  }

  // A span that streams must be alone in its step.
  void run_leg(const Leg& leg, const Step& step, Mailroom& mail) {
    if (leg.drafts != drafts(step)) return;
    mail.exchange.resize(values_.size());
    for (const int id : leg.first_exchanged) {
      std::vector<std::vector<float>>& spares = mail.spares[values_[id].width];
      if (spares.empty()) continue;
      mail.exchange[id] = std::move(spares.back());
      spares.pop_back();
    }
    if (step.spans.size() == 1 && takes_twin(leg, step.spans[0])) {
      executables_[kHost]->run(leg.stage - 1, step, mail.exchange);
      executables_[first_gpu_]->run(leg.twin->stage, step, mail.exchange);
      executables_[kHost]->run(leg.stage + 1, step, mail.exchange);
    } else {
      executables_[leg.side]->run(leg.stage, step, mail.exchange);
    }
    for (const int id : leg.last_exchanged) mail.spares[values_[id].width].push_back(std::move(mail.exchange[id]));
  }

  void start(Step step) {
    for (const Leg& leg : legs_) run_leg(leg, step, mail_);
    running_.push_back(std::move(step));
  }

  // Each piece has a thread, and has a device to itself from its first leg there to its last.
  void run_relay(std::vector<Step>& pieces) {
    PerSide<const Leg*> last_legs{};
    for (const Leg& leg : legs_) last_legs[leg.side] = leg.drafts ? last_legs[leg.side] : &leg;
    std::vector<PerSide<std::promise<void>>> batons(pieces.size());
    std::vector<PerSide<std::shared_future<void>>> released(pieces.size());
    for (size_t index = 0; index < pieces.size(); ++index) {
      std::ranges::transform(batons[index], released[index].begin(),
                             [](auto& baton) { return baton.get_future().share(); });
    }
    const auto run_piece = [&](size_t index) {
      // If this piece fails, its broken promises fail the next.
      PerSide<std::promise<void>> mine = std::move(batons[index]);
      Mailroom mail;
      for (const Leg& leg : legs_) {
        if (leg.drafts) continue;
        if (index > 0) released[index - 1][leg.side].get();
        run_leg(leg, pieces[index], mail);
        if (&leg != last_legs[leg.side]) continue;
        if (leg.side == head_side_ && index + 1 < pieces.size()) executables_[head_side_]->collect();
        mine[leg.side].set_value();
      }
    };
    std::vector<std::future<void>> threads;
    threads.reserve(pieces.size());
    for (size_t index = 0; index < pieces.size(); ++index)
      threads.push_back(std::async(std::launch::async, run_piece, index));
    for (std::future<void>& thread : threads) thread.get();
    running_.push_back(std::move(pieces.back()));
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
    const StepResult& result = finished_.emplace_back(executables_[head_side_]->collect());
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
  Side first_gpu_, head_side_;
  Relay relay_;
  HeadChooser heads_;
  std::vector<ValueShape> values_;
  PerSide<std::shared_ptr<Device>> devices_;
  PerSide<Executable*> executables_{};
  Mailroom mail_;
  std::deque<Step> running_;
  std::deque<StepResult> finished_;
  std::vector<Token> last_picks_;  // by sequence
};

}  // namespace

std::unique_ptr<Runner> make_staged_runner(const Model& model, const Placement& placement, const Capacity& capacity,
                                           PerSide<std::shared_ptr<Device>> devices, std::vector<DeviceMemory> memory) {
  auto runner = std::make_unique<StagedRunner>(model, placement, capacity, devices, std::move(memory));
  if (!model.companion) return runner;
  auto companion = make_staged_runner(*model.companion, companion_placement(model, placement),
                                      companion_capacity(model, capacity), std::move(devices));
  return pair_runners(std::move(runner), std::move(companion), model.companion->program);
}

void resolve_last_pick(Span& span, Token picked) {
  if (span.tokens.front() == kLastPick) span.tokens.front() = picked;
  if (span.sampling) std::ranges::replace(span.sampling->recent, kLastPick, picked);
}

}  // namespace hearth
