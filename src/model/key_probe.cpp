#include "model/key_probe.h"

#include <algorithm>
#include <set>

#include "device/cpu/cpu_device.h"
#include "device/reference/arithmetic.h"

namespace hearth {
namespace {

// A stage that takes what its operations do not write, and gives all that they do.
Stage stage_of(std::span<const Op> ops) {
  std::set<int> read, written;
  for (const Op& op : ops) {
    for (const Value input : inputs_of(op)) {
      if (!written.contains(input.id)) read.insert(input.id);
    }
    for (const Value output : outputs_of(op)) written.insert(output.id);
  }
  return {.imports = {read.begin(), read.end()},
          .ops = {ops.begin(), ops.end()},
          .exports = {written.begin(), written.end()}};
}

class Prober {
 public:
  Prober(const Program& program, std::span<const Token> tokens, int threads)
      : whole_(program),
        rows_(static_cast<int>(tokens.size())),
        device_(make_cpu_device({.threads = threads})),
        step_{{{.tokens = {tokens.begin(), tokens.end()}, .pages = {0}, .window_pages = {0}}}},
        last_reader_(program.values.size()) {
    for (const Op& op : program.stages[0].ops) {
      for (const Value input : inputs_of(op)) last_reader_[input.id] = &op;
    }
  }

  void run(std::span<const Op> ops) {
    for (size_t id = 0; id < values_.size(); ++id) {
      if (last_reader_[id] < ops.data()) values_[id] = std::vector<float>();
    }
    Program part{.values = whole_.values, .stages = {stage_of(ops)}};
    for (const KvCache& cache : whole_.caches) part.caches.push_back({cache.heads, cache.head_size, cache.window});
    const Capacity capacity{.step_tokens = rows_, .context = rows_, .pages = 1, .window_pages = 1};
    device_->load(std::move(part), capacity)->run(0, step_, values_);
  }

  KeyMoments moments_of(const Attention& op) const {
    const KvCache& cache = whole_.caches[op.cache];
    const int size = cache.head_size, group = op.heads / cache.heads;
    const float share = 1 / static_cast<float>(rows_ - 1);
    KeyMoments moments(cache);
    for (int row = 0; row < rows_; ++row) {
      const reference::Vector keys = normed(op.k, op.k_norm, row), values = normed(op.v, op.v_norm, row);
      const reference::Vector queries = normed(op.q, op.q_norm, row);
      for (int i = 0; i < cache.heads * size; ++i) {
        const float key = is_stored_once(cache, i % size) ? values[i] : keys[i];
        if (row == 0) {
          moments.first[i] = key;
          continue;
        }
        moments.mean[i] += key * share;
        moments.key_squares[i] += key * key * share;
        for (int head = i / size * group; head < (i / size + 1) * group; ++head) {
          const float query = queries[head * size * (op.gated ? 2 : 1) + i % size];
          moments.query_squares[i] += query * query;
        }
      }
    }
    return moments;
  }

 private:
  reference::Vector normed(Value value, const Norm& norm, size_t row) const {
    const float* first = &values_[value.id][row * whole_.values[value.id].width + value.offset];
    return reference::normed({first, first + value.width}, norm);
  }

  const Program& whole_;
  int rows_;
  std::unique_ptr<Device> device_;
  Step step_;
  std::vector<const Op*> last_reader_;  // by value
  Exchange values_;
};

}  // namespace

std::vector<ProbedKeys> probe_keys(const Model& model, const std::vector<bool>& wanted, std::span<const Token> tokens,
                                   int threads) {
  const std::span<const Op> ops = model.program.stages[0].ops;
  Prober prober(model.program, tokens, threads);
  std::vector<ProbedKeys> probed;
  size_t done = 0;
  // What follows the last mixer is the head, and perhaps a drafter, whose keys decide no text.
  for (size_t next = 0; next < ops.size() && !std::holds_alternative<KeepOutputs>(ops[next]); ++next) {
    const auto* op = std::get_if<Attention>(&ops[next]);
    if (op == nullptr || !op->k || !op->q || !wanted[op->cache]) continue;
    while (done < next) {
      size_t end = done + 1;
      while (end < next && model.op_layers[end] == model.op_layers[done]) ++end;
      prober.run(ops.subspan(done, end - done));
      done = end;
    }
    probed.push_back({op, prober.moments_of(*op)});
  }
  return probed;
}

}  // namespace hearth
