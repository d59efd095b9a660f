// The operations that start and carry the residual stream.

#include <cmath>

#include "base/error.h"
#include "device/cpu/operation.h"

namespace hearth::cpu {
namespace {

// Reads its rows from the file, so the table takes no RAM of the process, and a tied one is held only as the head.
class EmbedOperation final : public Operation {
 public:
  EmbedOperation(const Embed& op, Plan& plan) : op_(op), stored_(plan.thread_scratch.take(op.table.row_bytes())) {}

  void run(const Context& context) override {
    const auto rows = context.values.rows(op_.out);
    context.for_each_row(rows.size(), op_.out.width, [&](int row, int thread) {
      const Token token = rows[row].token;
      if (token < 0 || token >= op_.table.rows) fail("token {} is outside the vocabulary of {}", token, op_.table.rows);
      float* out = context.values.row(op_.out, row);
      op_.table.read_rows(token, 1, context.own(thread, stored_));
      decode_weights(op_.table.type, context.own(thread, stored_), op_.table.columns, out);
      context.kernels.scale(out, op_.scale, op_.out.width, out);
    });
  }

 private:
  const Embed& op_;
  size_t stored_;
};

class CombineOperation final : public Operation {
 public:
  CombineOperation(const Combine& op, Plan& plan) : op_(op), second_(plan.thread_scratch.take<float>(op.out.width)) {}

  void run(const Context& context) override {
    const Kernels& kernels = context.kernels;
    const int width = op_.out.width;
    context.for_each_row(context.values.rows(op_.out).size(), width, [&](int row, int thread) {
      float* out = context.values.row(op_.out, row);
      const float* branch = evaluate(context, op_.first, row, out);
      if (op_.second.value) {
        kernels.add_scaled(branch, evaluate(context, op_.second, row, context.own<float>(thread, second_)), 1, 1, width,
                           out);
        branch = out;
      }
      if (op_.norm) {
        kernels.normalise(op_.norm, branch, width, out);
        branch = out;
      }
      if (op_.base) {
        kernels.add_scaled(context.values.row(op_.base, row), branch, op_.branch_scale, op_.out_scale, width, out);
      } else {
        kernels.scale(branch, op_.branch_scale * op_.out_scale, width, out);
      }
    });
  }

 private:
  // The term's own row if it is used as it is; otherwise `buffer`.
  static const float* evaluate(const Context& context, const Term& term, int row, float* buffer) {
    const float* x = context.values.row(term.value, row);
    if (!term.norm && !term.gate) return x;
    context.kernels.normalise(term.norm, x, term.value.width, buffer);
    if (term.gate) {
      context.kernels.scale(buffer, 1 / (1 + std::exp(-*context.values.row(term.gate, row))), term.value.width, buffer);
    }
    return buffer;
  }

  const Combine& op_;
  size_t second_;
};

}  // namespace

std::unique_ptr<Operation> prepare(const Embed& op, Plan& plan) { return std::make_unique<EmbedOperation>(op, plan); }

std::unique_ptr<Operation> prepare(const Combine& op, Plan& plan) {
  return std::make_unique<CombineOperation>(op, plan);
}

}  // namespace hearth::cpu
