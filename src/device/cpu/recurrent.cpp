// The operations that carry state from token to token.

#include <cmath>

#include "device/cpu/operation.h"

namespace hearth::cpu {
namespace {

// A causal convolution in tasks of some tokens and `chunk` channels.
class Convolver {
 public:
  Convolver(const Convolution& convolution, int chunk, Plan& plan)
      : convolution_(convolution),
        taps_(convolution.taps),
        channels_(static_cast<int>(convolution.weight.size()) / taps_),
        chunk_(chunk),
        task_tokens_(std::max(16, taps_)),
        history_(plan.state.take<float>(static_cast<size_t>(taps_ - 1) * channels_)),
        window_(plan.thread_scratch.take<float>(static_cast<size_t>(task_tokens_ + taps_) * chunk)) {}

  // read(run, token, channel, count, out) gives the input; write(run, token, channel, count, result) takes the result,
  // and may change it.
  template <class Read, class Write>
  void run(const Context& context, const Read& read, const Write& write) {
    if (weights_.empty()) transpose_weights();
    std::vector<std::pair<const StateRun*, int>> starts;
    for (const StateRun& run : context.values.state_runs()) {
      for (int token = 0; token < run.tokens; token += task_tokens_) starts.emplace_back(&run, token);
    }
    const int chunks = ceil_div(channels_, chunk_);
    const int past = taps_ - 1;
    context.pool->run(static_cast<int>(starts.size()) * chunks, [&](int task, int thread) {
      const StateRun& run = *starts[task / chunks].first;
      const int first = starts[task / chunks].second;
      const int tokens = std::min(task_tokens_, run.tokens - first);
      const int channel = task % chunks * chunk_;
      const int count = std::min(chunk_, channels_ - channel);
      auto* window = context.own<float>(thread, window_);
      for (int i = 0; i < tokens; ++i) read(run, first + i, channel, count, window + (past + i) * count);

      if (first != 0) {
        for (int i = 0; i < past; ++i) read(run, first - past + i, channel, count, window + i * count);
      } else {
        // Only a run's first task reads the history, so it also writes the next.
        float* history = context.state(run.sequence, history_) + channel * past;
        if (run.fresh) std::fill_n(history, past * count, 0.0F);
        std::copy_n(history, past * count, window);
        for (int i = 0, index = run.certain; i < past; ++i, ++index) {
          if (index < past) std::copy_n(window + index * count, count, history + i * count);
          if (index >= past) read(run, index - past, channel, count, history + i * count);
        }
      }
      for (int i = 0; i < tokens; ++i) {
        float* oldest = window + i * count;  // which no later token needs
        context.kernels.convolve(oldest, &weights_[channel], channels_, taps_, count, oldest);
        write(run, first + i, channel, count, oldest);
      }
    });
  }

 private:
  // Not in the constructor, which planning runs again and again.
  void transpose_weights() {
    weights_.resize(convolution_.weight.size());
    for (size_t i = 0; i < weights_.size(); ++i) weights_[i % taps_ * channels_ + i / taps_] = convolution_.weight[i];
  }

  const Convolution& convolution_;
  int taps_, channels_, chunk_, task_tokens_;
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
    const auto part = [&](int index, const StateRun& run, int token) {
      return context.values.state_input(op_.in, run, token) + index * op_.out.width;
    };
    convolver_.run(
        context,
        [&](const StateRun& run, int token, int channel, int count, float* out) {
          context.kernels.multiply(part(0, run, token) + channel, part(2, run, token) + channel, count, out);
        },
        [&](const StateRun& run, int token, int channel, int count, float* result) {
          if (token < run.replayed) return;
          float* out = context.values.row(op_.out, run.row_of(token));
          context.kernels.multiply(part(1, run, token) + channel, result, count, out + channel);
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
        heads_(plan.scratch.take<float>(most_tokens(plan.capacity) * op.qkv.width)),
        rates_(plan.scratch.take<float>(most_tokens(plan.capacity) * op.value_heads * 2)),
        spare_strip_(plan.thread_scratch.take<float>(strip_floats_)) {}

  void run(const Context& context) override {
    const HostExecutable& values = context.values;
    const Kernels& kernels = context.kernels;
    convolver_.run(
        context,
        [&](const StateRun& run, int token, int channel, int count, float* out) {
          std::copy_n(values.state_input(op_.qkv, run, token) + channel, count, out);
        },
        [&](const StateRun& run, int token, int channel, int count, float* result) {
          for (int i = 0; i < count; i += size_) write_head(context, (channel + i) / size_, run, token, result + i);
        });

    const int run_tasks = op_.value_heads * strips_;
    context.pool->run(static_cast<int>(values.state_runs().size()) * run_tasks, [&](int task, int thread) {
      advance_strip(context, values.state_runs()[task / run_tasks], task % run_tasks, thread);
    });

    context.for_each_row(values.rows(op_.out).size(), op_.out.width, [&](int row, int /*thread*/) {
      float* out = values.row(op_.out, row);
      kernels.normalise(op_.norm, out, op_.out.width, out);
      kernels.multiply(out, values.row(op_.z, row), op_.out.width, out);
      kernels.gate(out, values.row(op_.z, row), op_.out.width, out);
    });
  }

 private:
  static size_t most_tokens(const Capacity& capacity) {
    return capacity.step_tokens + static_cast<size_t>(capacity.running) * capacity.guesses;
  }

  static size_t place_of(const Context& context, int head, const StateRun& run, int token) {
    const StateRun& last = context.values.state_runs().back();
    return static_cast<size_t>(head) * (last.first_token + last.tokens) + run.first_token + token;
  }

  // Heads are counted through q, k and v.
  float* head_of(const Context& context, int head, const StateRun& run, int token) const {
    return context.scratch.at<float>(heads_) + place_of(context, head, run, token) * size_;
  }

  float* rates_of(const Context& context, int value_head, const StateRun& run, int token) const {
    return context.scratch.at<float>(rates_) + place_of(context, value_head, run, token) * 2;
  }

  // The strip stays in the L1 cache throughout, and so does the copy on which the guesses work.
  void advance_strip(const Context& context, const StateRun& run, int strip, int thread) const {
    const int head = strip / strips_;
    const int column = strip % strips_ * context.kernels.panel;
    float* stored = context.state(run.sequence, state_) + strip * strip_floats_;
    auto* spare = context.own<float>(thread, spare_strip_);
    const auto advance = [&](float* state, int first, int end) {
      if (first == end) return;
      const bool replays = first < run.replayed;
      context.kernels.delta_rule(
          {.state = state,
           .head_size = size_,
           .columns = std::min(context.kernels.panel, size_ - column),
           .tokens = end - first,
           .q = head_of(context, head % op_.key_heads, run, first),
           .k = head_of(context, op_.key_heads + head % op_.key_heads, run, first),
           .v = head_of(context, 2 * op_.key_heads + head, run, first) + column,
           .rates = rates_of(context, head, run, first),
           .out = replays ? spare : context.values.row(op_.out, run.row_of(first)) + head * size_ + column,
           .out_stride = replays ? 0 : context.values.stride(op_.out)});
    };
    if (run.fresh) std::fill_n(stored, strip_floats_, 0.0F);
    advance(stored, 0, run.replayed);
    advance(stored, run.replayed, run.certain);
    if (run.certain < run.tokens) std::copy_n(stored, strip_floats_, spare);
    advance(spare, run.certain, run.tokens);
  }

  void write_head(const Context& context, int head, const StateRun& run, int token, const float* convolved) const {
    float* out = head_of(context, head, run, token);
    context.kernels.gate(convolved, convolved, size_, out);
    if (head < 2 * op_.key_heads) {
      const float length = std::max(std::sqrt(context.kernels.sum_of_squares(out, size_)), op_.norm.epsilon);
      const float divisor = head < op_.key_heads ? length * std::sqrt(static_cast<float>(size_)) : length;
      context.kernels.scale(out, 1 / divisor, size_, out);
      return;
    }
    const int value_head = head - 2 * op_.key_heads;
    const float alpha = context.values.state_input(op_.alpha, run, token)[value_head] + op_.alpha_bias[value_head];
    const float log_decay = op_.decay[value_head] * (alpha > 20 ? alpha : std::log1p(std::exp(alpha)));
    float* rates = rates_of(context, value_head, run, token);
    rates[0] = log_decay < -40 ? 0 : std::exp(log_decay);  // subnormal products are slow
    rates[1] = 1 / (1 + std::exp(-context.values.state_input(op_.beta, run, token)[value_head]));
  }

  const DeltaRule& op_;
  int size_;
  int strips_;  // in a head
  size_t strip_floats_;
  Convolver convolver_;
  size_t state_;  // [value_heads][strips]
  size_t heads_;  // [heads][tokens][size]
  size_t rates_;  // [value_heads][tokens][2]
  size_t spare_strip_;
};

}  // namespace

std::unique_ptr<Operation> prepare(const ShortConvolution& op, Plan& plan) {
  return std::make_unique<ShortConvolutionOperation>(op, plan);
}

std::unique_ptr<Operation> prepare(const DeltaRule& op, Plan& plan) {
  return std::make_unique<DeltaRuleOperation>(op, plan);
}

}  // namespace hearth::cpu
