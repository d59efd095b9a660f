#include "device/host_executable.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.h"
#include "device/pick.h"

namespace hearth {
namespace {

// The inputs that an operation's state depends on.
std::vector<Value> state_inputs(const Op& op) {
  if (const auto* delta = std::get_if<DeltaRule>(&op)) return {delta->qkv, delta->alpha, delta->beta};
  return has_state(op) ? inputs_of(op) : std::vector<Value>();
}

}  // namespace

HostExecutable::HostExecutable(Program program, const Capacity& capacity)
    : program_(std::move(program)),
      capacity_(capacity),
      layout_(lay_out_values(program_, capacity)),
      kept_layout_(lay_out_kept(program_, capacity)),
      values_(layout_.bytes),
      kept_(kept_layout_.bytes, Pages::Size::small),
      rollback_(program_, capacity.sequences),
      last_pick_(capacity.sequences, 0) {
  for (const Stage& stage : program_.stages) {
    for (const Op& op : stage.ops) {
      if (const auto* carry = std::get_if<Carry>(&op); carry != nullptr && !stage.drafts) carried_value_ = carry->in;
    }
  }
}

size_t HostExecutable::value_bytes(const Program& program, const Capacity& capacity) {
  return lay_out_values(program, capacity).bytes + lay_out_kept(program, capacity).bytes +
         HostGather::bytes(program, capacity);
}

ArenaLayout HostExecutable::lay_out_values(const Program& program, const Capacity& capacity) {
  std::vector<Lifetime> lifetimes(program.values.size());
  int moment = 0;
  const auto use = [&](int id) {
    const ValueShape& shape = program.values[id];
    const size_t rows = shape.rows == Rows::outputs ? capacity.step_outputs : capacity.step_tokens;
    if (lifetimes[id].bytes == 0) lifetimes[id] = {moment, moment, rows * stride_of(shape) * sizeof(float)};
    lifetimes[id].last = moment;
  };
  for (const Stage& stage : program.stages) {
    for (const int id : stage.imports) use(id);
    for (const Op& op : stage.ops) {
      ++moment;
      for (const Value value : inputs_of(op)) use(value.id);
      for (const Value value : outputs_of(op)) use(value.id);
    }
    for (const int id : stage.exports) use(id);
  }
  return lay_out_arena(lifetimes);
}

HostExecutable::KeptLayout HostExecutable::lay_out_kept(const Program& program, const Capacity& capacity) {
  KeptLayout layout;
  for (const Stage& stage : program.stages) {
    if (stage.drafts) continue;
    for (const Op& op : stage.ops) {
      if (const auto* carry = std::get_if<Carry>(&op)) layout.carried_width = carry->in.width;
      for (const Value value : state_inputs(op)) {
        if (!layout.logs.emplace(value.id, layout.bytes).second) continue;
        layout.bytes += sizeof(float) * program.values[value.id].width * capacity.running * capacity.guesses;
      }
    }
  }
  layout.carried = layout.bytes;
  layout.bytes += sizeof(float) * layout.carried_width * (capacity.sequences + capacity.running);
  return layout;
}

void HostExecutable::run(int stage, const Step& step, Exchange& exchange) {
  list_rows(step);
  begin(step);
  for (const int id : program_.stages[stage].imports) {
    const Value value = whole(id);
    for (size_t r = 0; r < rows(value).size(); ++r) {
      std::copy_n(&exchange[id][r * value.width], value.width, row(value, r));
    }
  }
  for (const Op& op : program_.stages[stage].ops) {
    const Value leading = leading_value(op);
    if (!program_.values[leading.id].is_computed(step.whole_vocabulary)) continue;
    if (const auto* logits = std::get_if<Logits>(&op)) {
      queue_result(*logits, step);
    } else if (const auto* keep = std::get_if<KeepOutputs>(&op)) {
      keep_outputs(*keep);
    } else if (const auto* carrying = std::get_if<Carry>(&op)) {
      carry(*carrying, step);
    } else if (!rows(leading).empty()) {
      std::holds_alternative<Gather>(op) ? gather_.run(std::get<Gather>(op), *this) : execute(op);
    }
    log_guesses(op, step);
  }
  rollback_.stage_has_run(stage, step);
  for (const int id : program_.stages[stage].exports) {
    const Value value = whole(id);
    exchange.resize(std::max(exchange.size(), program_.values.size()));
    exchange[id].resize(rows(value).size() * value.width);
    for (size_t r = 0; r < rows(value).size(); ++r) {
      std::copy_n(row(value, r), value.width, &exchange[id][r * value.width]);
    }
  }
}

StepResult HostExecutable::collect() {
  if (results_.empty()) fail("no step is waiting to be collected");
  StepResult result = std::move(results_.front());
  results_.pop_front();
  return result;
}

void HostExecutable::settle(int sequence) {
  const int owed = rollback_.owed(sequence);
  if (owed == 0) return;
  list_rows({});
  state_runs_.push_back({.sequence = sequence, .replayed = owed, .certain = owed, .tokens = owed});
  for (const Stage& stage : program_.stages) {
    for (const Op& op : stage.ops) {
      if (has_state(op) && !std::holds_alternative<Carry>(op)) execute(op);
    }
  }
  if (carried_value_) std::copy_n(logged(carried_value_, sequence, owed - 1), carried_value_.width, carried(sequence));
  rollback_.commit(sequence, 0);
}

void HostExecutable::list_rows(const Step& step) {
  check_step(step, capacity_);
  all_rows_.clear();
  output_rows_.clear();
  kept_rows_.clear();
  state_runs_.clear();
  int first_token = 0;
  for (const Span& span : step.spans) {
    const int count = static_cast<int>(span.tokens.size());
    const int owed = rollback_.owed(span);
    state_runs_.push_back({span.sequence, span.position == 0, owed, owed + count - span.guesses, owed + count,
                           static_cast<int>(all_rows_.size()), first_token});
    first_token += owed + count;
    for (int i = 0; i < count; ++i) {
      const Token token = span.tokens[i] == kLastPick ? last_pick_[span.sequence] : span.tokens[i];
      all_rows_.push_back({token, first_position(program_, span) + i, &span});
      if (i < count - span.outputs) continue;
      kept_rows_.push_back(static_cast<int>(all_rows_.size()) - 1);
      output_rows_.push_back(all_rows_.back());
    }
  }
}

void HostExecutable::log_guesses(const Op& op, const Step& step) {
  if (!has_state(op) || std::ranges::all_of(step.spans, [](const Span& span) { return span.guesses == 0; })) return;
  for (const Value value : state_inputs(op)) {
    const std::span<const TokenRow> tokens = rows(value);
    for (size_t r = 0; r < tokens.size(); ++r) {
      const Span& span = *tokens[r].span;
      const int guess = tokens[r].position - span.position - 1;
      if (span.guesses > 0 && guess >= 0) std::copy_n(row(value, r), value.width, logged(value, span.sequence, guess));
    }
  }
}

float* HostExecutable::logged(Value value, int sequence, int guess) const {
  const size_t entry = static_cast<size_t>(sequence) * capacity_.guesses + guess;
  return kept_.at<float>(kept_layout_.logs.at(value.id)) + entry * program_.values[value.id].width + value.offset;
}

float* HostExecutable::carried(size_t slot) const {
  return kept_.at<float>(kept_layout_.carried) + slot * kept_layout_.carried_width;
}

Executable::Extent HostExecutable::carried_extent() const {
  const size_t bytes = kept_layout_.carried_width * sizeof(float);
  return {kept_.at(kept_layout_.carried), bytes, bytes};
}

void HostExecutable::keep_outputs(const KeepOutputs& op) {
  const bool keeps_all = rows(op.out).size() == all_rows_.size();
  for (size_t r = 0; r < rows(op.out).size(); ++r) {
    std::copy_n(row(op.in, keeps_all ? r : kept_rows_[r]), op.in.width, row(op.out, r));
  }
}

void HostExecutable::carry(const Carry& op, const Step& step) {
  const Value leading = op.out ? op.out : op.in;
  size_t first = 0;
  for (const Span& span : step.spans) {
    const size_t count = program_.values[leading.id].rows == Rows::outputs ? span.outputs : span.tokens.size();
    const bool drafts = span.role == Role::draft;
    float* own = carried(drafts ? capacity_.sequences + span.sequence : span.sequence);
    if (span.position == 0) std::fill_n(own, leading.width, 0.0F);
    const int owed = rollback_.owed(span);
    const float* before = owed > 0 ? logged(carried_value_, span.sequence, owed - 1) : carried(span.sequence);
    if (drafts && span.draft_depth > 0) before = own;
    for (size_t r = 0; op.out && r < count; ++r) {
      std::copy_n(r == 0 ? before : row(op.in, first + r - 1), leading.width, row(op.out, first + r));
    }
    first += count;
    if (op.in && count > 0) std::copy_n(row(op.in, first - span.guesses - 1), leading.width, own);
  }
}

void HostExecutable::finish_logits(const Logits& op, std::span<float> logits) {
  for (float& logit : logits) logit = op.cap == 0 ? op.scale * logit : op.cap * std::tanh(op.scale * logit / op.cap);
}

std::span<float> HostExecutable::logits_of(const Logits& op, size_t row_index) {
  const std::span logits(row(op.in, row_index), op.in.width);
  if (op.scale != 1 || op.cap != 0) finish_logits(op, logits);
  if (op.columns.empty()) return logits;
  spread_.resize(op.columns.size());
  std::ranges::transform(op.columns, spread_.begin(), [&](int32_t column) {
    return column < 0 ? -std::numeric_limits<float>::infinity() : logits[column];
  });
  return spread_;
}

void HostExecutable::queue_result(const Logits& op, const Step& step) {
  StepResult results;
  size_t next_row = 0;
  for (const Span& span : step.spans) {
    SpanResult& result = results.emplace_back();
    if (span.return_logits) result.logits.reserve(static_cast<size_t>(span.outputs) * op.vocabulary());
    for (int i = 0; i < span.outputs; ++i) {
      const std::span<float> logits = logits_of(op, next_row++);
      if (span.return_logits) result.logits.insert(result.logits.end(), logits.begin(), logits.end());
      const int guesses = span.guesses - (span.outputs - 1 - i);  // up to this output
      if (!span.sampling || guesses < 0) continue;
      Sampling sampling = *span.sampling;
      sampling.recent = recent_after(span, guesses);
      std::ranges::replace(sampling.recent, kLastPick, last_pick_[span.sequence]);
      result.picks.push_back(pick_token(logits, sampling, picked_position(span, guesses)));
    }
    if (result.picks.empty()) continue;
    last_pick_[span.sequence] = result.picks.back();
    if (span.guesses == 0) result.picked = std::exchange(result.picks, {})[0];
  }
  results_.push_back(std::move(results));
}

}  // namespace hearth
