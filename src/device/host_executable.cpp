#include "device/host_executable.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "device/pick.h"

namespace hearth {

HostExecutable::HostExecutable(Program program, const Capacity& capacity)
    : program_(std::move(program)),
      capacity_(capacity),
      layout_(lay_out_values(program_, capacity)),
      values_(layout_.bytes),
      last_pick_(capacity.sequences, 0) {}

size_t HostExecutable::value_bytes(const Program& program, const Capacity& capacity) {
  return lay_out_values(program, capacity).bytes;
}

ArenaLayout HostExecutable::lay_out_values(const Program& program, const Capacity& capacity) {
  std::vector<Lifetime> lifetimes(program.values.size());
  int moment = 0;
  const auto use = [&](int id) {
    const ValueShape& shape = program.values[id];
    const size_t rows = shape.rows == Rows::all ? capacity.step_tokens : capacity.step_outputs;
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

void HostExecutable::run(int stage, const Step& step, Exchange& exchange) {
  list_rows(step);
  for (const int id : program_.stages[stage].imports) {
    const Value value = whole(id);
    for (size_t r = 0; r < rows(value).size(); ++r) {
      std::copy_n(&exchange[id][r * value.width], value.width, row(value, r));
    }
  }
  for (const Op& op : program_.stages[stage].ops) {
    if (const auto* logits = std::get_if<Logits>(&op)) {
      queue_result(*logits, step);
    } else if (const auto* keep = std::get_if<KeepOutputs>(&op)) {
      keep_outputs(*keep);
    } else if (!rows(outputs_of(op).front()).empty()) {
      execute(op);
    }
  }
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

void HostExecutable::list_rows(const Step& step) {
  check_step(step, capacity_);
  all_rows_.clear();
  output_rows_.clear();
  kept_rows_.clear();
  for (const Span& span : step.spans) {
    const int count = static_cast<int>(span.tokens.size());
    for (int i = 0; i < count; ++i) {
      const Token token = span.tokens[i] == kLastPick ? last_pick_[span.sequence] : span.tokens[i];
      if (i >= count - span.outputs) {
        kept_rows_.push_back(static_cast<int>(all_rows_.size()));
        output_rows_.push_back({token, span.position + i, &span});
      }
      all_rows_.push_back({token, span.position + i, &span});
    }
  }
}

void HostExecutable::keep_outputs(const KeepOutputs& op) {
  for (size_t r = 0; r < kept_rows_.size(); ++r) std::copy_n(row(op.in, kept_rows_[r]), op.in.width, row(op.out, r));
}

void HostExecutable::finish_logits(const Logits& op, std::span<float> logits) {
  for (float& logit : logits) logit = op.cap == 0 ? op.scale * logit : op.cap * std::tanh(op.scale * logit / op.cap);
}

void HostExecutable::queue_result(const Logits& op, const Step& step) {
  StepResult results;
  size_t next_row = 0;
  for (const Span& span : step.spans) {
    SpanResult& result = results.emplace_back();
    if (span.return_logits) result.logits.reserve(static_cast<size_t>(span.outputs) * op.in.width);
    std::span<float> logits;
    for (int i = 0; i < span.outputs; ++i) {
      logits = {row(op.in, next_row++), static_cast<size_t>(op.in.width)};
      if (op.scale != 1 || op.cap != 0) finish_logits(op, logits);
      if (span.return_logits) result.logits.insert(result.logits.end(), logits.begin(), logits.end());
    }
    if (!span.sampling || logits.empty()) continue;
    Sampling sampling = *span.sampling;
    std::ranges::replace(sampling.recent, kLastPick, last_pick_[span.sequence]);
    result.picked = pick_token(logits, sampling, span.position + static_cast<int>(span.tokens.size()));
    last_pick_[span.sequence] = result.picked;
  }
  results_.push_back(std::move(results));
}

}  // namespace hearth
