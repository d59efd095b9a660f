#pragma once

#include <deque>
#include <span>
#include <vector>

#include "base/pages.h"
#include "device/arena.h"
#include "device/device.h"

namespace hearth {

// The token that a row of a value belongs to.
struct TokenRow {
  Token token = 0;  // never kLastPick in a one-stage program
  int position = 0;
  const Span* span = nullptr;
};

// What the devices that compute in host memory share: a step's rows, the values' storage, imports and exports,
// KeepOutputs, Logits, picks and the queue of results. A device adds the other operations, its cache and its state.
class HostExecutable : public Executable {
 public:
  void run(int stage, const Step& step, Exchange& exchange) final;
  StepResult collect() final;

  // Bytes that the values take.
  static size_t value_bytes(const Program& program, const Capacity& capacity);

  const Program& program() const { return program_; }
  const Capacity& capacity() const { return capacity_; }

  // In the running step: a value's rows, span after span.
  std::span<const TokenRow> rows(Value value) const {
    return program_.values[value.id].rows == Rows::all ? all_rows_ : output_rows_;
  }
  // Floats from one row to the next.
  size_t stride(Value value) const { return stride_of(program_.values[value.id]); }
  // The `value.width` floats of one row.
  float* row(Value value, size_t index) const {
    return values_.at<float>(layout_.offsets[value.id]) + index * stride(value) + value.offset;
  }

 protected:
  HostExecutable(Program program, const Capacity& capacity);

  // Runs an operation of program() whose result has rows, other than KeepOutputs and Logits.
  virtual void execute(const Op& op) = 0;

  // Applies the scale and the cap, in place.
  virtual void finish_logits(const Logits& op, std::span<float> logits);

 private:
  // Whole cache lines, and an odd number of them so that a column's entries fall into different cache sets.
  static size_t stride_of(const ValueShape& shape) { return (static_cast<size_t>(shape.width + 15) / 16 | 1) * 16; }
  static ArenaLayout lay_out_values(const Program& program, const Capacity& capacity);

  void list_rows(const Step& step);
  void keep_outputs(const KeepOutputs& op);
  void queue_result(const Logits& op, const Step& step);
  Value whole(int id) const { return {id, 0, program_.values[id].width}; }

  Program program_;
  Capacity capacity_;
  ArenaLayout layout_;
  Pages values_;
  std::vector<TokenRow> all_rows_, output_rows_;
  std::vector<int> kept_rows_;    // where each output row is among all rows
  std::vector<Token> last_pick_;  // by sequence
  std::deque<StepResult> results_;
};

}  // namespace hearth
