// The operations that carry state from token to token.

#include <cmath>
#include <limits>

#include "device/cpu/operation.h"

namespace hearth::cpu {
namespace {

// A causal convolution in tasks of some rows and `chunk` channels.
class Convolver {
 public:
  Convolver(const Convolution& convolution, int chunk, Plan& plan)
      : taps_(convolution.taps),
        channels_(static_cast<int>(convolution.weight.size()) / taps_),
        chunk_(chunk),
        task_rows_(std::max(16, taps_)),
        weights_(convolution.weight.size()),
        history_(plan.state.take<float>(static_cast<size_t>(taps_ - 1) * channels_)),
        window_(plan.thread_scratch.take<float>(static_cast<size_t>(task_rows_ + taps_) * chunk)) {
    for (size_t i = 0; i < weights_.size(); ++i) weights_[i % taps_ * channels_ + i / taps_] = convolution.weight[i];
  }

  // read(row, channel, count, out) gives the input; write(row, channel, count, result) takes the result, and may change
  // it.
  template <class Read, class Write>
  void run(const Context& context, std::span<const TokenRow> rows, const Read& read, const Write& write) const {
    const std::vector<RowRun> runs = runs_of(rows, task_rows_);
    const int chunks = ceil_div(channels_, chunk_);
    const int past = taps_ - 1;
    context.pool.run(static_cast<int>(runs.size()) * chunks, [&](int task, int thread) {
      const RowRun run = runs[task / chunks];
      const int channel = task % chunks * chunk_;
      const int count = std::min(chunk_, channels_ - channel);
      const Span& span = *rows[run.first].span;
      auto* window = context.own<float>(thread, window_);
      for (int i = 0; i < run.count; ++i) read(run.first + i, channel, count, window + (past + i) * count);

      if (rows[run.first].position != span.position) {
        for (int i = 0; i < past; ++i) read(run.first - past + i, channel, count, window + i * count);
      } else {
        // Only a span's first task reads the history, so it also writes the next.
        float* history = context.state(span.sequence, history_) + channel * past;
        if (span.position == 0) std::fill_n(history, past * count, 0.0F);
        std::copy_n(history, past * count, window);
        for (int i = 0, index = static_cast<int>(span.tokens.size()); i < past; ++i, ++index) {
          if (index < past) std::copy_n(window + index * count, count, history + i * count);
          if (index >= past) read(run.first + index - past, channel, count, history + i * count);
        }
      }
      for (int i = 0; i < run.count; ++i) {
        float* oldest = window + i * count;  // which no later row needs
        context.kernels.convolve(oldest, &weights_[channel], channels_, taps_, count, oldest);
        write(run.first + i, channel, count, oldest);
      }
    });
  }

 private:
  int taps_, channels_, chunk_, task_rows_;
  std::vector<float> weights_;  // [taps][channels]
  size_t history_;              // [chunks][taps - 1][chunk]
  size_t window_;
};

constexpr int kChunkChannels = 512;

class ShortConvolutionOperation final : public Operation {
 public:
  ShortConvolutionOperation(const ShortConvolution& op, Plan& plan)
      : op_(op), convolver_(op.convolution, kChunkChannels, plan) {}

  void run(const Context& context) override {
    const auto part = [&](int index, int row) { return context.values.row(op_.in, row) + index * op_.out.width; };
    convolver_.run(
        context, context.values.rows(op_.in),
        [&](int row, int channel, int count, float* out) {
          context.kernels.multiply(part(0, row) + channel, part(2, row) + channel, count, out);
        },
        [&](int row, int channel, int count, float* result) {
          context.kernels.multiply(part(1, row) + channel, result, count, context.values.row(op_.out, row) + channel);
        });
  }

 private:
  const ShortConvolution& op_;
  Convolver convolver_;
};

class DeltaRuleOperation final : public Operation {
 public:
  DeltaRuleOperation(const DeltaRule& op, Plan& plan)
      : op_(op),
        size_(op.head_size),
        strips_(ceil_div(size_, plan.kernels.panel)),
        strip_floats_(static_cast<size_t>(size_) * plan.kernels.panel),
        convolver_(op.convolution, round_up(kChunkChannels, size_), plan),
        state_(plan.state.take<float>(strip_floats_ * strips_ * op.value_heads)),
        heads_(plan.scratch.take<float>(plan.most_rows(op.qkv) * op.qkv.width)),
        rates_(plan.scratch.take<float>(plan.most_rows(op.qkv) * op.value_heads * 2)) {}

  void run(const Context& context) override {
    const HostExecutable& values = context.values;
    const Kernels& kernels = context.kernels;
    const auto rows = values.rows(op_.qkv);
    convolver_.run(
        context, rows,
        [&](int row, int channel, int count, float* out) {
          std::copy_n(values.row(op_.qkv, row) + channel, count, out);
        },
        [&](int row, int channel, int count, float* result) {
          for (int i = 0; i < count; i += size_) write_head(context, (channel + i) / size_, row, result + i);
        });

    const std::vector<RowRun> spans = runs_of(rows, std::numeric_limits<int>::max());
    const int span_tasks = op_.value_heads * strips_;
    context.pool.run(static_cast<int>(spans.size()) * span_tasks, [&](int task, int /*thread*/) {
      const RowRun run = spans[task / span_tasks];
      const Span& span = *rows[run.first].span;
      const int head = task % span_tasks / strips_;
      const int column = task % strips_ * kernels.panel;
      float* state = context.state(span.sequence, state_) + task % span_tasks * strip_floats_;
      if (span.position == 0) std::fill_n(state, strip_floats_, 0.0F);
      kernels.delta_rule({.state = state,
                          .head_size = size_,
                          .columns = std::min(kernels.panel, size_ - column),
                          .tokens = run.count,
                          .q = head_of(context, head % op_.key_heads, run.first),
                          .k = head_of(context, op_.key_heads + head % op_.key_heads, run.first),
                          .v = head_of(context, 2 * op_.key_heads + head, run.first) + column,
                          .rates = rates_of(context, head, run.first),
                          .out = values.row(op_.out, run.first) + head * size_ + column,
                          .out_stride = values.stride(op_.out)});
    });

    context.for_each_row(rows.size(), op_.out.width, [&](int row, int /*thread*/) {
      float* out = values.row(op_.out, row);
      kernels.normalise(op_.norm, out, op_.out.width, out);
      kernels.multiply(out, values.row(op_.z, row), op_.out.width, out);
      kernels.gate(out, values.row(op_.z, row), op_.out.width, out);
    });
  }

 private:
  // Heads are counted through q, k and v.
  float* head_of(const Context& context, int head, int row) const {
    return context.scratch.at<float>(heads_) + (head * context.values.rows(op_.qkv).size() + row) * size_;
  }

  float* rates_of(const Context& context, int value_head, int row) const {
    return context.scratch.at<float>(rates_) + (value_head * context.values.rows(op_.qkv).size() + row) * 2;
  }

  void write_head(const Context& context, int head, int row, const float* convolved) const {
    float* out = head_of(context, head, row);
    context.kernels.gate(convolved, convolved, size_, out);
    if (head < 2 * op_.key_heads) {
      const float length = std::max(std::sqrt(context.kernels.sum_of_squares(out, size_)), op_.norm.epsilon);
      const float divisor = head < op_.key_heads ? length * std::sqrt(static_cast<float>(size_)) : length;
      context.kernels.scale(out, 1 / divisor, size_, out);
      return;
    }
    const int value_head = head - 2 * op_.key_heads;
    const float alpha = context.values.row(op_.alpha, row)[value_head] + op_.alpha_bias[value_head];
    const float log_decay = op_.decay[value_head] * (alpha > 20 ? alpha : std::log1p(std::exp(alpha)));
    float* rates = rates_of(context, value_head, row);
    rates[0] = log_decay < -40 ? 0 : std::exp(log_decay);  // subnormal products are slow
    rates[1] = 1 / (1 + std::exp(-context.values.row(op_.beta, row)[value_head]));
  }

  const DeltaRule& op_;
  int size_;
  int strips_;  // in a head
  size_t strip_floats_;
  Convolver convolver_;
  size_t state_;  // [value_heads][strips]
  size_t heads_;  // [heads][rows][size]
  size_t rates_;  // [value_heads][rows][2]
};

}  // namespace

std::unique_ptr<Operation> prepare(const ShortConvolution& op, Plan& plan) {
  return std::make_unique<ShortConvolutionOperation>(op, plan);
}

std::unique_ptr<Operation> prepare(const DeltaRule& op, Plan& plan) {
  return std::make_unique<DeltaRuleOperation>(op, plan);
}

}  // namespace hearth::cpu
