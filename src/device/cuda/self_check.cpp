#include "device/cuda/self_check.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include "base/error.h"
#include "device/cache_code.h"
#include "device/cuda/executable.h"
#include "device/noise.h"
#include "device/reference/reference_device.h"

namespace hearth::cuda {
namespace {

constexpr int kTokens = 16;
constexpr int kPromptTokens = 18;    // more than a chunk of the delta rule
constexpr double kTolerance = 0.03;  // f16 operands leave about a thousandth; a broken kernel leaves the whole result

constexpr int kGuesses = 5;  // more than a convolution remembers

struct Trial {
  const char* name;
  Role role;
  int tokens;
  std::optional<int> kept;  // set if all tokens but the first are guesses
};

// Those after the third are for operations with state, and for picks, where guesses may come.
constexpr Trial kTrials[] = {{"a prompt", Role::prompt, kPromptTokens},
                             {"generated tokens", Role::generated, 1},
                             {"generated tokens", Role::generated, 2},
                             {"guesses", Role::generated, kGuesses + 1, kGuesses},
                             {"guesses after guesses", Role::generated, 4, 1},
                             {"a token after guesses", Role::generated, 1},
                             {"guesses", Role::generated, 4, 2},
                             {"a prompt after guesses", Role::prompt, 2}};

std::string_view name_of(const Affine& affine) { return affine.weight ? weight_info(affine.weight.type).name : ""; }

// The first rows and columns of the first matrices. A short last unit stays short.
Affine corner(const Affine& whole, int64_t columns, int64_t rows, int64_t matrices = 1) {
  if (!whole.weight) return {};
  const Tensor& source = whole.weight;
  Affine part{{source.name, source.type, columns, rows, matrices}};
  part.weight.read_rows = [source, rows, bytes = part.weight.row_bytes()](int64_t first, int64_t count, uint8_t* out) {
    std::vector<uint8_t> stored;
    for (int64_t row = first, run = 0; row < first + count; row += run) {
      run = std::min(first + count - row, rows - row % rows);
      stored.resize(run * source.row_bytes());
      source.read_rows(row / rows * source.rows + row % rows, run, stored.data());
      for (int64_t i = 0; i < run; ++i)
        std::memcpy(out + (row - first + i) * bytes, &stored[i * source.row_bytes()], bytes);
    }
  };
  if (!whole.bias.empty()) part.bias.assign(whole.bias.begin(), whole.bias.begin() + rows * matrices);
  return part;
}

int narrowed(int64_t columns) { return static_cast<int>(std::min(columns, 256 + columns % 256)); }

// A program that feeds noise to one operation and returns its result as logits.
class Probe {
 public:
  Value input(int width) {
    if (width == 0) return {};
    const Value value = add_value(width, Rows::all);
    Tensor noise{fmt::format("noise {}", value.id), WeightType::F32, round_up(width, 32), kTokens};
    noise.read_rows = [seed = value.id, columns = noise.columns](int64_t first, int64_t count, uint8_t* out) {
      for (int64_t i = 0; i < count * columns; ++i) {
        const float x = static_cast<float>(mix_bits((first * columns + i) * 64 + seed + 1) >> 53) / 1024 - 1;
        std::memcpy(out + i * sizeof x, &x, sizeof x);
      }
    };
    program.values[value.id].width = round_up(width, 32);
    ops().emplace_back(Embed{noise, 1, {value.id, 0, round_up(width, 32)}});
    return value;
  }
  Value input(Value like) { return input(like.width); }
  Value output(int width) { return result_ = add_value(width, Rows::all); }

  void finish(Op op) {
    ops().push_back(std::move(op));
    const Value kept = add_value(result_.width, Rows::outputs);
    ops().emplace_back(KeepOutputs{result_, kept});
    ops().emplace_back(Logits{.in = kept, .columns = columns});
  }

  Program program{.stages = {Stage{}}};
  std::vector<int32_t> columns;

 private:
  std::vector<Op>& ops() { return program.stages[0].ops; }
  Value add_value(int width, Rows rows) {
    program.values.push_back({width, rows});
    return {static_cast<int>(program.values.size()) - 1, 0, width};
  }

  Value result_;
};

Norm narrowed(Norm norm, int width) {
  if (norm) norm.width = width;
  if (!norm.weight.empty()) norm.weight.resize(width);
  return norm;
}

// Centres and gains that suit a model's keys would drown the probe's in rounding.
KvCache for_noise(KvCache cache) {
  for (float& centre : cache.centre) centre = std::clamp(centre, -0.5F, 0.5F);
  for (float& centre : cache.first_centre) centre = std::clamp(centre, -0.5F, 0.5F);
  for (float& gain : cache.gain) gain = std::clamp(gain, 0.5F, 2.0F);
  return cache;
}

class Checker {
 public:
  Checker(const Program& program, const GpuInfo& gpu, bool guesses) : program_(program), gpu_(gpu), guesses_(guesses) {}

  void operator()(const KeepOutputs& /*op*/) {}
  void operator()(const Gather& /*op*/) {}  // time_gather() checks it

  void operator()(const Logits& op) {
    if (op.columns.empty()) return;
    check("trimmed head", [&](Probe& probe) {
      probe.columns = {-1, 5, 0, -1, 31, 17};
      return Combine{.first = {probe.input(32)}, .out = probe.output(32)};
    });
  }

  void operator()(const Carry& /*op*/) {
    check("carried state", [&](Probe& probe) { return Carry{probe.input(300), probe.output(300)}; });
  }

  void operator()(const Embed& op) {
    check(fmt::format("{} embedding", weight_info(op.table.type).name), [&](Probe& probe) {
      const int width = narrowed(op.table.columns);
      return Embed{corner({op.table}, width, kTokens).weight, op.scale, probe.output(width)};
    });
  }

  void operator()(const Combine& op) {
    check(fmt::format("{} of {} with norms of {}", op.base ? "residual sum" : "row", op.out.width,
                      op.norm.width + op.first.norm.width),
          [&](Probe& probe) {
            Combine copy = op;
            for (Value* value :
                 {&copy.base, &copy.first.value, &copy.first.gate, &copy.second.value, &copy.second.gate}) {
              *value = probe.input(*value);
            }
            copy.out = probe.output(op.out.width);
            return copy;
          });
  }

  void operator()(const Linear& op) {
    for (const Product& product : op.products) {
      const std::string kind = product.activation == Activation::none ? "matrix product" : "gated product";
      check(fmt::format("{} {}", name_of(product.main), kind), [&](Probe& probe) {
        const int columns = narrowed(op.in.width), rows = std::min(product.out.width, 48);
        const Value in = probe.input(columns), partner = probe.input(product.partner ? rows : 0);
        return Linear{in,
                      narrowed(op.norm, columns),
                      {{corner(product.main, columns, rows), product.activation, corner(product.up, columns, rows),
                        partner, probe.output(rows)}}};
      });
    }
  }

  void operator()(const Experts& op) {
    check(fmt::format("{} and {} experts", name_of(op.gate), name_of(op.down)), [&](Probe& probe) {
      const int columns = narrowed(op.in.width), hidden = narrowed(op.gate.weight.rows),
                rows = std::min(op.out.width, 48);
      const int experts = std::min(op.router_logits.width, 4);
      Experts part{probe.input(columns),
                   narrowed(op.norm, columns),
                   probe.input(experts),
                   std::min(op.used, 2),
                   corner(op.gate, columns, hidden, experts),
                   corner(op.up, columns, hidden, experts),
                   corner(op.down, hidden, rows, experts),
                   op.activation,
                   op.scale};
      part.out = probe.output(rows);
      return part;
    });
  }

  void operator()(const Attention& op) {
    if (!op.k || !op.q) return;
    const KvCache& cache = program_.caches[op.cache];
    const std::string name = fmt::format("attention with heads of {} over {} keys and {} values", cache.head_size,
                                         hearth::name_of(cache.key_type), hearth::name_of(cache.value_type));
    // A number on the edge between two codes may go either way.
    const int bits = std::min(cache_code(cache.key_type).bits, cache_code(cache.value_type).bits);
    const auto build = [&](Probe& probe) {
      Attention copy = op;
      for (Value* value : {&copy.q, &copy.k, &copy.v}) *value = probe.input(*value);
      if (op.k.id == op.v.id) copy.v = copy.k;
      copy.out = probe.output(op.out.width);
      copy.cache = 0;
      probe.program.caches = {for_noise(cache)};
      return copy;
    };
    check(name, build, std::max(kTolerance, std::exp2(-bits)));
  }

  void operator()(const ShortConvolution& op) {
    check("short convolution", [&](Probe& probe) {
      return ShortConvolution{probe.input(op.in), op.convolution, probe.output(op.out.width)};
    });
  }

  void operator()(const DeltaRule& op) {
    check("delta rule", [&](Probe& probe) {
      DeltaRule copy = op;
      for (Value* value : {&copy.qkv, &copy.z, &copy.alpha, &copy.beta}) *value = probe.input(*value);
      copy.out = probe.output(op.out.width);
      return copy;
    });
  }

 private:
  template <class Build>
  void check(const std::string& name, Build build, double tolerance = kTolerance) {
    if (!checked_.insert(name).second) return;
    Probe probe;
    probe.finish(build(probe));
    const bool guesses =
        guesses_ && (checked_.size() == 1 || std::ranges::any_of(probe.program.stages[0].ops, has_state));
    Capacity capacity{kPromptTokens, kPromptTokens, 1, kPageTokens, 1, 1};
    capacity.guesses = guesses ? kGuesses : 0;
    const auto expected = make_reference_device()->load(probe.program, capacity);
    CudaExecutable actual(probe.program, capacity, gpu_);
    int position = 0;
    for (const Trial& trial : std::span(kTrials).first(guesses ? std::size(kTrials) : 3)) {
      Span span{.position = position,
                .role = trial.role,
                .pages = {0},
                .window_pages = {0},
                .outputs = trial.tokens,
                .return_logits = true,
                .sampling = Sampling{},
                .guesses = trial.kept ? trial.tokens - 1 : 0};
      for (int i = 0; i < trial.tokens; ++i) span.tokens.push_back((position + i) * 5 % kTokens);
      position += trial.kept ? *trial.kept + 1 : trial.tokens;
      Exchange none;
      expected->run(0, {{span}}, none);
      actual.run(0, {{span}}, none);
      compare(fmt::format("{}, for {}", name, trial.name), expected->collect()[0], actual.collect()[0], trial.tokens,
              tolerance);
      expected->commit(0, trial.kept.value_or(0));
      actual.commit(0, trial.kept.value_or(0));
    }
  }

  void compare(const std::string& name, const SpanResult& expected, const SpanResult& actual, int rows,
               double tolerance) const {
    double error = 0, size = 0;
    for (size_t i = 0; i < expected.logits.size(); ++i) {
      if (expected.logits[i] == -INFINITY && actual.logits[i] == -INFINITY) continue;  // trimmed
      error += std::pow(actual.logits[i] - expected.logits[i], 2);
      size += std::pow(expected.logits[i], 2);
    }
    if (!std::isfinite(size)) fail("the model's weights give numbers that are not finite in the {}", name);
    const double relative = std::sqrt(error / (size + 1e-7 * static_cast<double>(expected.logits.size())));
    std::vector<Token> bests;
    for (size_t width = actual.logits.size() / rows, first = 0; first < actual.logits.size(); first += width) {
      const auto row = std::span(actual.logits).subspan(first, width);
      bests.push_back(static_cast<Token>(std::ranges::max_element(row) - row.begin()));
    }
    if (relative <= tolerance && (expected.picks.empty() ? actual.picked == bests.back() : actual.picks == bests))
      return;
    fail("the CUDA kernel '{}' gives wrong results on {} (relative error {:.2g}); --device none runs on the CPU",
         relative <= tolerance ? "pick" : name, gpu_.name, relative);
  }

  const Program& program_;
  const GpuInfo& gpu_;
  bool guesses_;
  std::set<std::string> checked_;
};

}  // namespace

void self_check(const Program& program, const GpuInfo& gpu, bool guesses) {
  Checker checker(program, gpu, guesses);
  for (const Stage& stage : program.stages) {
    for (const Op& op : stage.ops) std::visit(checker, op);
  }
}

}  // namespace hearth::cuda
