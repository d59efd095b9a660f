#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "device/functions.h"
#include "device/kv_cache.h"
#include "format/tensor.h"

// A model as a list of fused operations. Blocks write it once; each device decides how to run it.
namespace hearth {

// Activations: a row of floats for each token. One operation writes a value, whole, and nothing changes it later.
// An input may be a range of a value's columns.
struct Value {
  int id = -1;
  int offset = 0;
  int width = 0;

  explicit operator bool() const { return id >= 0; }
  Value columns(int first, int count) const { return {id, offset + first, count}; }
};

// Which tokens of a step a value has rows for. An operation whose result has no rows is skipped.
enum class Rows : uint8_t {
  all,
  outputs,
  both,  // all, but the outputs' rows have the bits that they would have as Rows::outputs
};

// A drafter may have two heads, of which a step computes one.
enum class Head : uint8_t { none, trimmed, whole };

struct ValueShape {
  int width = 0;
  Rows rows = Rows::all;
  Head head = Head::none;  // whose logits these are

  bool is_computed(bool whole_vocabulary) const { return head != (whole_vocabulary ? Head::trimmed : Head::whole); }
};

struct Affine {
  Tensor weight;            // columns are a multiple of 32
  std::vector<float> bias;  // [matrices][rows], or empty
};

// out = scale * table[token]
struct Embed {
  Tensor table;
  float scale = 1;
  Value out;
};

// Keeps the rows that `out` has: those of the tokens whose logits are wanted, or with Rows::both all of them.
struct KeepOutputs {
  Value in;
  Value out;
};

// norm(value), times sigmoid(gate) if there is a gate, which is one column wide.
struct Term {
  Value value;
  Norm norm;
  Value gate;
};

// out = (base + branch_scale * norm(first + second)) * out_scale. `second` is optional. All norms have one width.
// With no base, only `first.value` and `norm` may be set.
struct Combine {
  Value base;
  Term first;
  Term second;
  Norm norm;
  float branch_scale = 1;
  float out_scale = 1;
  Value out;
};

// With no activation, out = main(x). Otherwise out = activation(main(x), u), where u is up(x) or the value `partner`.
struct Product {
  Affine main;
  Activation activation = Activation::none;
  Affine up;  // need not have main's weight type
  Value partner;
  Value out;
};

// Matrix products of x = norm(in). The norm spans the row.
struct Linear {
  Value in;
  Norm norm;
  std::vector<Product> products;
};

// out = sum, in rank order, of softmax(top `used` router logits) * scale[e] * down_e(activation(gate_e x, up_e x)),
// where x = norm(in). Among equal logits the lower expert ranks first.
struct Experts {
  Value in;
  Norm norm;
  Value router_logits;
  int used = 0;
  Affine gate, up, down;
  Activation activation = Activation::silu;
  std::vector<float> scale;  // [experts], or empty
  Value out;
};

// Pair j turns by float(position) * frequencies[j] and grows by `magnitude`. No frequencies: no rotation.
struct Rope {
  std::vector<float> frequencies;
  bool adjacent = false;  // pair j is (2j, 2j + 1); otherwise (j, j + frequencies.size())
  float magnitude = 1;
};

// Normalises and rotates q and k, appends k and v to the cache, and attends to the cache as stored.
// Without k and v it only reads a cache that an earlier operation fills; only then may q have other rows than all.
// Without q and `out` it only appends.
struct Attention {
  Value q, k, v;
  int cache = 0;
  int heads = 0;
  bool gated = false;  // each head of q is followed by as many gate values g; out is multiplied by sigmoid(g)
  Norm q_norm, k_norm, v_norm;
  Rope rope;
  float scale = 1;
  // Scores grow by 1 + temperature * ln(1 + floor(position / temperature_span)).
  float temperature = 0;
  int temperature_span = 1;
  std::vector<float> sinks;  // [heads], or empty
  Value out;
  int ahead = 0;  // without k and v: q is rotated, and its window begins, as if it stood so many positions later
};

// Depthwise and causal; the last tap meets the current token. Its history is part of a sequence's state.
struct Convolution {
  int taps = 0;
  std::vector<float> weight;  // [channels][taps]
};

// in = (b, c, z); out = c * convolution(b * z)
struct ShortConvolution {
  Value in;
  Convolution convolution;
  Value out;
};

// The gated delta rule. (q, k, v) = silu(convolution(qkv)); q and k are divided by max(length, norm.epsilon), and q by
// sqrt(head_size). Value head j uses key head j mod key_heads, decays by exp(decay[j] * softplus(alpha +
// alpha_bias[j])) and learns at sigmoid(beta). out = norm(o) * silu(z), per head.
struct DeltaRule {
  Value qkv, z, alpha, beta;
  int key_heads = 0;
  int value_heads = 0;
  int head_size = 0;
  Convolution convolution;
  std::vector<float> decay, alpha_bias;  // [value_heads]
  Norm norm;
  Value out;
};

// A sequence carries one row from token to token, as part of its state. A token leaves `in`, and `out` is what the
// token before it left, or zeros. Either may be absent. Draft spans start from the model's row and then carry their
// own.
struct Carry {
  Value in;
  Value out;
};

// Joins what the ranks of a tensor split have computed, so that every rank has the same bits. The parts have the same
// rows.
struct Gather {
  struct Part {
    Value in;  // this rank's, if it has any
    Value out;
    std::vector<int> widths;  // of each rank's `in`
    bool sums = false;        // in the order of the ranks; otherwise they lie side by side

    int columns_before(size_t rank) const;
  };

  std::vector<Part> parts;

  std::vector<size_t> bytes_by_rank(size_t rows) const;
};

// A step's result: logits = cap * tanh(scale * in / cap), or scale * in where cap is 0.
struct Logits {
  Value in;
  float scale = 1;
  float cap = 0;
  // For a trimmed vocabulary, each token's column of `in`, or -1 for a logit of minus infinity.
  std::vector<int32_t> columns;

  int vocabulary() const { return columns.empty() ? in.width : static_cast<int>(columns.size()); }
};

using Op = std::variant<Embed, KeepOutputs, Combine, Linear, Experts, Attention, ShortConvolution, DeltaRule, Carry,
                        Gather, Logits>;

// Operations that a device runs without a pause. Values from and for other devices pass through host memory.
// A GPU keeps no value from one stage to the next.
struct Stage {
  std::vector<int> imports;  // value ids
  std::vector<Op> ops;
  std::vector<int> exports;
  // If not 0, a GPU keeps none of the stage's matrices, and streams them through a buffer of about this size whenever
  // it runs. Such a stage has only Combine, Linear and Experts with rows for all tokens, and runs only prompts.
  size_t stream_bytes = 0;
  bool drafts = false;  // runs for steps of draft spans, as no other stage does
};

class Collective;

constexpr int kMostDevices = 16;  // beside the host

// One device's share of a model: a single stage if it has all of it. Ids mean the same on every device, so `values`
// and `caches` list those of the whole model, and a device holds only the ones that its stages use.
struct Program {
  std::vector<ValueShape> values;
  std::vector<KvCache> caches;
  std::vector<Stage> stages;
  // The drafter writes no cache, and every span of a round stands at the last token that the model has seen.
  bool drafts_stand_still = false;

  int rank = 0;                            // in a tensor split
  std::shared_ptr<Collective> collective;  // needed only to load it
  std::vector<uint8_t> origin;             // from which another process makes the same program, given the same model
};

// The values that an operation reads and writes, without absent ones.
std::vector<Value> inputs_of(const Op& op);
std::vector<Value> outputs_of(const Op& op);
// The value whose rows say when an operation runs: its first output, or else its first input.
Value leading_value(const Op& op);

struct MatrixUse {
  const Tensor* weight;
  int used;  // of its matrices, by each token
};

// What an operation multiplies by.
std::vector<MatrixUse> matrices_of(const Op& op);

bool has_logits(const Stage& stage);

// Whether an operation has a part in Unit::state.
bool has_state(const Op& op);

}  // namespace hearth
