#pragma once

#include <deque>
#include <map>
#include <span>
#include <vector>

#include "base/pages.h"
#include "device/arena.h"
#include "device/device.h"
#include "device/host_gather.h"
#include "device/rollback.h"

namespace hearth {

// The token that a row of a value belongs to.
struct TokenRow {
  Token token = 0;  // never kLastPick in a one-stage program
  int position = 0;
  const Span* span = nullptr;
};

// One sequence's tokens as an operation with state takes them: the kept guesses of its last span, and then a span.
struct StateRun {
  int sequence = 0;
  bool fresh = false;  // the state starts from zero
  int replayed = 0;    // these first tokens have no row in the step, and no output
  int certain = 0;     // the state after so many is stored; the rest are guesses
  int tokens = 0;
  int first_row = 0;    // of the span
  int first_token = 0;  // counted through the step's runs

  int row_of(int token) const { return first_row + token - replayed; }
};

// What the devices that compute in host memory share: a step's rows, the values' storage, imports and exports, the
// guesses' log, KeepOutputs, Carry, Gather, Logits, picks and the queue of results. A device adds the other operations,
// with their cache and state.
class HostExecutable : public Executable {
 public:
  void run(int stage, const Step& step, Exchange& exchange) final;
  StepResult collect() final;
  void commit(int sequence, int kept_guesses) final { rollback_.commit(sequence, kept_guesses); }

  // Bytes that this class takes.
  static size_t value_bytes(const Program& program, const Capacity& capacity);

  const Program& program() const { return program_; }
  const Capacity& capacity() const { return capacity_; }

  // In the running step: a value's rows, span after span.
  std::span<const TokenRow> rows(Value value) const {
    return program_.values[value.id].rows == Rows::outputs ? output_rows_ : all_rows_;
  }
  // Floats from one row to the next.
  size_t stride(Value value) const { return stride_of(program_.values[value.id]); }
  // The `value.width` floats of one row.
  float* row(Value value, size_t index) const {
    return values_.at<float>(layout_.offsets[value.id]) + index * stride(value) + value.offset;
  }

  std::span<const StateRun> state_runs() const { return state_runs_; }
  // For a token of the run, one of the inputs that an operation's state depends on.
  const float* state_input(Value value, const StateRun& run, int token) const {
    return token < run.replayed ? logged(value, run.sequence, token) : row(value, run.row_of(token));
  }

 protected:
  HostExecutable(Program program, const Capacity& capacity);

  virtual void begin(const Step& /*step*/) {}

  // Runs an operation of program() that has rows or tokens to replay, other than those named above.
  virtual void execute(const Op& op) = 0;

  // Applies the scale and the cap, in place.
  virtual void finish_logits(const Logits& op, std::span<float> logits);

  // The part of Unit::state that Carry has; empty without a drafter.
  Extent carried_extent() const;

 private:
  // Byte offsets in `kept_`.
  struct KeptLayout {
    std::map<int, size_t> logs;  // by value id: [running][guesses][width]
    size_t carried = 0;          // [sequences][carried_width], then the drafts' own, [running][carried_width]
    size_t carried_width = 0;
    size_t bytes = 0;
  };

  // Whole cache lines, and an odd number of them so that a column's entries fall into different cache sets.
  static size_t stride_of(const ValueShape& shape) { return (static_cast<size_t>(shape.width + 15) / 16 | 1) * 16; }
  static ArenaLayout lay_out_values(const Program& program, const Capacity& capacity);
  static KeptLayout lay_out_kept(const Program& program, const Capacity& capacity);

  void settle(int sequence) final;
  void list_rows(const Step& step);
  void log_guesses(const Op& op, const Step& step);
  float* logged(Value value, int sequence, int guess) const;
  float* carried(size_t slot) const;
  void keep_outputs(const KeepOutputs& op);
  void carry(const Carry& op, const Step& step);
  void queue_result(const Logits& op, const Step& step);
  std::span<float> logits_of(const Logits& op, size_t row_index);
  Value whole(int id) const { return {id, 0, program_.values[id].width}; }

  Program program_;
  Capacity capacity_;
  ArenaLayout layout_;
  KeptLayout kept_layout_;
  Pages values_, kept_;
  Rollback rollback_;
  HostGather gather_;
  Value carried_value_;  // the model's Carry::in
  std::vector<TokenRow> all_rows_, output_rows_;
  std::vector<StateRun> state_runs_;
  std::vector<int> kept_rows_;    // where each output row is among all rows
  std::vector<Token> last_pick_;  // by sequence
  std::vector<float> spread_;     // logits of a trimmed vocabulary, by token
  std::deque<StepResult> results_;
};

}  // namespace hearth
