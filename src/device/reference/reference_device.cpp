#include "device/reference/reference_device.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/error.h"
#include "device/host_executable.h"
#include "device/reference/arithmetic.h"
#include "device/reference/attention.h"

namespace hearth {
namespace reference {
namespace {

size_t history_floats(const Convolution& convolution) {
  return convolution.weight.size() / convolution.taps * (convolution.taps - 1);
}

// For one sequence: a convolution's history, and after it the delta rule's [head][value][key].
size_t state_floats(const Op& op) {
  if (const auto* convolution = std::get_if<ShortConvolution>(&op)) return history_floats(convolution->convolution);
  const auto* delta = std::get_if<DeltaRule>(&op);
  if (delta == nullptr) return 0;
  return history_floats(delta->convolution) + static_cast<size_t>(delta->out.width) * delta->head_size;
}

const Attention* as_cache_writer(const Op& op) {
  const auto* attention = std::get_if<Attention>(&op);
  return attention != nullptr && attention->k ? attention : nullptr;
}

class ReferenceExecutable final : public HostExecutable {
 public:
  ReferenceExecutable(Program whole, const Capacity& capacity) : HostExecutable(std::move(whole), capacity) {
    for (const Stage& stage : program().stages) {
      for (const Op& op : stage.ops) {
        if (const Attention* writer = as_cache_writer(op)) {
          caches_.try_emplace(writer->cache, cache_bytes(program().caches[writer->cache], capacity));
        } else if (std::holds_alternative<ShortConvolution>(op) || std::holds_alternative<DeltaRule>(op)) {
          const size_t bytes = state_floats(op) * sizeof(float);
          states_.emplace(outputs_of(op)[0].id, State{Pages(bytes * capacity.sequences), bytes});
        }
      }
    }
  }

 private:
  std::vector<Extent> extents(Unit unit) const override {
    std::vector<Extent> all;
    if (unit == Unit::state) {
      for (const auto& [id, state] : states_) all.push_back({state.memory.at<uint8_t>(0), state.bytes, state.bytes});
      all.push_back(carried_extent());
      return all;
    }
    for (const auto& [id, memory] : caches_) {
      const KvCache& cache = program().caches[id];
      if (unit_of(cache) == unit) all.push_back({memory.at<uint8_t>(0), page_bytes(cache), page_bytes(cache)});
    }
    return all;
  }

  void execute(const Op& op) override {
    std::visit([this](const auto& each) { this->compute(each); }, op);
  }

  Vector read(Value value, size_t index) const { return {row(value, index), row(value, index) + value.width}; }
  void write(Value value, size_t index, const Vector& numbers) const { std::ranges::copy(numbers, row(value, index)); }

  // Calls advance(input, state, row) for each token; a replayed one has no row. Guesses advance a copy of the state.
  template <class Advance>
  void for_each_token(Value out, const Advance& advance) {
    const State& all = states_.at(out.id);
    for (const StateRun& run : state_runs()) {
      std::span numbers(all.memory.at<float>(run.sequence * all.bytes), all.bytes / sizeof(float));
      if (run.fresh) std::ranges::fill(numbers, 0.0F);
      Vector copy;
      for (int token = 0; token < run.tokens; ++token) {
        if (token == run.certain) numbers = copy = Vector(numbers.begin(), numbers.end());
        const auto input = [&](Value value) { return state_input(value, run, token); };
        advance(input, numbers, token < run.replayed ? std::nullopt : std::optional(run.row_of(token)));
      }
    }
  }

  // HostExecutable runs these three.
  static void compute(const KeepOutputs& /*op*/) {}
  static void compute(const Carry& /*op*/) {}
  static void compute(const Gather& /*op*/) {}
  static void compute(const Logits& /*op*/) {}

  void compute(const Embed& op) {
    std::vector<uint8_t> stored(op.table.row_bytes());
    for (size_t r = 0; r < rows(op.out).size(); ++r) {
      const Token token = rows(op.out)[r].token;
      if (token < 0 || token >= op.table.rows) fail("token {} is outside the vocabulary of {}", token, op.table.rows);
      op.table.read_rows(token, 1, stored.data());
      decode_weights(op.table.type, stored.data(), op.table.columns, row(op.out, r));
      for (float& number : std::span(row(op.out, r), op.out.width)) number *= op.scale;
    }
  }

  void compute(const Combine& op) {
    for (size_t r = 0; r < rows(op.out).size(); ++r) {
      Vector branch(op.out.width);
      for (const Term* term : {&op.first, &op.second}) {
        if (!term->value) continue;
        const Vector numbers = normed(read(term->value, r), term->norm);
        const float gate = term->gate ? sigmoid(*row(term->gate, r)) : 1;
        for (int i = 0; i < op.out.width; ++i) branch[i] += numbers[i] * gate;
      }
      branch = normed(std::move(branch), op.norm);
      for (int i = 0; i < op.out.width; ++i) {
        row(op.out, r)[i] = ((op.base ? row(op.base, r)[i] : 0) + op.branch_scale * branch[i]) * op.out_scale;
      }
    }
  }

  void compute(const Linear& op) {
    std::vector<Vector> inputs;
    for (size_t r = 0; r < rows(op.in).size(); ++r) inputs.push_back(normed(read(op.in, r), op.norm));
    for (const Product& product : op.products) {
      std::vector<Vector> outputs = multiply(product.main, 0, inputs);
      const std::vector<Vector> ups = product.up.weight ? multiply(product.up, 0, inputs) : std::vector<Vector>();
      for (size_t r = 0; r < inputs.size(); ++r) {
        if (product.activation != Activation::none) {
          gate_by(product.activation, outputs[r], product.partner ? read(product.partner, r) : ups[r]);
        }
        write(product.out, r, outputs[r]);
      }
    }
  }

  static void gate_by(Activation activation, Vector& gates, const Vector& ups) {
    for (size_t i = 0; i < gates.size(); ++i) gates[i] = activate(activation, gates[i], ups[i]);
  }

  // Each token's experts, best first, with their weights.
  std::vector<std::pair<int, float>> route(const Experts& op, size_t r) const {
    const float* logits = row(op.router_logits, r);
    std::vector<int> ranked(op.router_logits.width);
    std::iota(ranked.begin(), ranked.end(), 0);
    std::ranges::stable_sort(ranked, [&](int a, int b) { return logits[a] > logits[b]; });
    ranked.resize(op.used);
    double total = 0;
    for (const int expert : ranked) total += std::exp(logits[expert] - logits[ranked[0]]);
    std::vector<std::pair<int, float>> chosen;
    for (const int expert : ranked) {
      const double share = std::exp(logits[expert] - logits[ranked[0]]) / total;
      chosen.emplace_back(expert, static_cast<float>(share * (op.scale.empty() ? 1 : op.scale[expert])));
    }
    return chosen;
  }

  void compute(const Experts& op) {
    // Tokens are grouped by expert only so that its weights are decoded once.
    const size_t count = rows(op.in).size();
    std::map<int, std::vector<Vector>> by_expert;
    for (size_t r = 0; r < count; ++r) {
      for (const auto& [expert, weight] : route(op, r)) by_expert[expert].push_back(normed(read(op.in, r), op.norm));
    }
    for (auto& [expert, numbers] : by_expert) {
      std::vector<Vector> hidden = multiply(op.gate, expert, numbers);
      const std::vector<Vector> ups = multiply(op.up, expert, numbers);
      for (size_t i = 0; i < hidden.size(); ++i) gate_by(op.activation, hidden[i], ups[i]);
      numbers = multiply(op.down, expert, hidden);
    }
    std::map<int, size_t> taken;
    for (size_t r = 0; r < count; ++r) {
      Vector sum(op.out.width);
      for (const auto& [expert, weight] : route(op, r)) {
        const Vector& output = by_expert[expert][taken[expert]++];
        for (size_t i = 0; i < sum.size(); ++i) sum[i] += weight * output[i];
      }
      write(op.out, r, sum);
    }
  }

  void compute(const Attention& op) { attention(op, *this, caches_.at(op.cache)); }

  void compute(const ShortConvolution& op) {
    const int width = op.out.width;
    for_each_token(op.out, [&](const auto& input, std::span<float> history, std::optional<int> r) {
      const float* in = input(op.in);
      Vector gated(width);
      for (int i = 0; i < width; ++i) gated[i] = in[i] * in[2 * width + i];
      const Vector convolved = convolve(op.convolution, gated, history);
      for (int i = 0; r && i < width; ++i) row(op.out, *r)[i] = in[width + i] * convolved[i];
    });
  }

  void compute(const DeltaRule& op) {
    const int size = op.head_size;
    const size_t history = history_floats(op.convolution);
    for_each_token(op.out, [&](const auto& input, std::span<float> numbers, std::optional<int> r) {
      Vector qkv = convolve(op.convolution, {input(op.qkv), input(op.qkv) + op.qkv.width}, numbers.first(history));
      std::ranges::transform(qkv, qkv.begin(), silu);
      const auto part = [&](int index) { return &qkv[static_cast<size_t>(index) * size]; };
      for (int index = 0; index < 2 * op.key_heads; ++index) {
        double divisor = std::max<double>(std::sqrt(dot(part(index), part(index), size)), op.norm.epsilon);
        if (index < op.key_heads) divisor *= std::sqrt(size);
        for (float& number : std::span(part(index), size)) number = static_cast<float>(number / divisor);
      }
      for (int head = 0; head < op.value_heads; ++head) {
        const float* q = part(head % op.key_heads);
        const float* k = part(op.key_heads + head % op.key_heads);
        const float* v = part(2 * op.key_heads + head);
        const float decay = std::exp(op.decay[head] * softplus(input(op.alpha)[head] + op.alpha_bias[head]));
        const float rate = sigmoid(input(op.beta)[head]);
        Vector out(size);
        for (int i = 0; i < size; ++i) {
          float* memory = &numbers[history + static_cast<size_t>(head * size + i) * size];
          for (int j = 0; j < size; ++j) memory[j] *= decay;
          const float change = rate * static_cast<float>(v[i] - dot(memory, k, size));
          for (int j = 0; j < size; ++j) memory[j] += k[j] * change;
          out[i] = static_cast<float>(dot(memory, q, size));
        }
        out = normed(std::move(out), op.norm);
        for (int i = 0; r && i < size; ++i) {
          row(op.out, *r)[head * size + i] = out[i] * silu(row(op.z, *r)[head * size + i]);
        }
      }
    });
  }

  struct State {
    Pages memory;
    size_t bytes;  // of one sequence
  };

  std::map<int, Pages> caches_;  // by Attention::cache
  std::map<int, State> states_;  // by the id of the operation's result
};

class ReferenceDevice final : public Device {
 public:
  std::string name() const override { return "reference"; }
  std::string description() const override { return "scalar code"; }

  Footprint measure(const Program& program, const Capacity& capacity) const override {
    Footprint bytes{.scratch = HostExecutable::value_bytes(program, capacity)};
    for (const Stage& stage : program.stages) {
      for (const Op& op : stage.ops) {
        bytes.cache += state_floats(op) * sizeof(float) * capacity.sequences;
        if (const Attention* writer = as_cache_writer(op))
          bytes.cache += cache_bytes(program.caches[writer->cache], capacity);
      }
    }
    return bytes;
  }

  std::unique_ptr<Executable> load(Program program, const Capacity& capacity) override {
    return std::make_unique<ReferenceExecutable>(std::move(program), capacity);
  }
};

}  // namespace
}  // namespace reference

std::unique_ptr<Device> make_reference_device() { return std::make_unique<reference::ReferenceDevice>(); }

}  // namespace hearth
