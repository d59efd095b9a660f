#pragma once

#include "device/cuda/kernels/attention_arguments.h"
#include "device/cuda/kernels/common.cuh"

// A page of one KV head is Size / 64 blocks of keys, then as many of values. A block is 64 x 64 halves in the order
// of the `b` of mma(): [eight columns][32 of the sum][lane][8]. Keys are columns, interleaved, so that a lane's scores
// are those of the eight keys whose values it holds.
namespace hearth::cuda {

constexpr int kBlockHalves = 64 * 64;
constexpr float kLog2e = 1.44269504F;
constexpr float kNoScore = -1e30F;  // finite, so that a page of masked keys changes nothing

// Rows of `Width` numbers: twice a size, or kSharingWidth. A sharing page has no blocks for the values that are keys
// too.
template <int Width>
struct PageShape {
  static constexpr bool kShares = Width == kSharingWidth;
  static constexpr int kSize = kShares ? 512 : Width / 2;

  // Of a block of values.
  static HEARTH_DEVICE constexpr bool is_shared(int block) { return kShares && block % 4 != 0; }
  static HEARTH_DEVICE constexpr int stored_as(int block) {
    return is_shared(block) ? block : kSize / 64 + (kShares ? block / 4 : block);
  }
};

// From a key to its column, and back.
HEARTH_DEVICE int interleave(int key) { return (key & ~30) | (key >> 2 & 6) | (key << 2 & 24); }

HEARTH_DEVICE int block_index(int column, int along) {
  return column / 8 * 512 + along / 32 * 256 + column % 8 * 32 + along % 32;
}

// A block in shared memory that can be read both as keys and as values has a row of 128 bytes for each interleaved key.
// Neither way meets a bank twice.
HEARTH_DEVICE int swizzled(int row, int eight) { return 128 * row + 16 * (eight ^ ((row & 1) << 2 | (row >> 1 & 3))); }

// The `b` of two mma(), in such a block: where it is for eight keys by 32 dimensions, and what it is for 32 keys by
// eight dimensions.
HEARTH_DEVICE int swizzled_keys(int eight, int half) {
  return swizzled(8 * eight + quad_index(), 4 * half + index_in_quad());
}
HEARTH_DEVICE Words<4> swizzled_values(const uint8_t* block, int eight, int half) {
  return load_transposed_matrices(block + swizzled(32 * half + lane_index(), eight));
}

// What follows from this is computed anew where it is used, which leaves the registers to the sums.
HEARTH_DEVICE int fresh(int value) {
  compute_now(value);
  return value;
}

// The key, in its page, of a lane's score `e` among columns 8 * eight and on.
HEARTH_DEVICE int key_of(int eight, int e) { return eight / 4 * 32 + 8 * index_in_quad() + eight % 4 * 2 + e % 2; }

HEARTH_DEVICE int first_visible(const AttentionArgs& args, int position) {
  return args.window > 0 ? greater(0, position - args.window + 1) : 0;
}

// A block goes through its pages in turns, from `first` to `last`.
struct PageRange {
  int first, last;

  static HEARTH_DEVICE int page(int turn) { return turn; }
};

HEARTH_DEVICE PageRange visible_pages(const AttentionArgs& args, int position) {
  return {first_visible(args, position) / kPageTokens, position / kPageTokens};
}

HEARTH_DEVICE int page_table(const AttentionArgs& args, const RowInfo& row) {
  return args.window > 0 ? row.window_pages : row.pages;
}

HEARTH_DEVICE int page_id(const AttentionArgs& args, const RowInfo& row, int page) {
  return args.table[page_table(args, row) + page];
}

template <int Width>
HEARTH_DEVICE uint16_t* page_of(const AttentionArgs& args, int id, int kv_head) {
  return args.cache + (static_cast<int64_t>(id) * args.kv_heads + kv_head) * (kPageTokens * Width);
}

// Scores are kept as powers of two.
HEARTH_DEVICE float score_scale(const AttentionArgs& args, int position) {
  if (args.temperature == 0) return args.scale * kLog2e;
  const int spans = position / args.temperature_span;
  return args.scale * kLog2e * fmaf(args.temperature, logf(static_cast<float>(1 + spans)), 1.0F);
}

HEARTH_DEVICE int query_column(const AttentionArgs& args, int head) {
  return head * args.head_size * (args.gated ? 2 : 1);
}

// The queries of a prompt are [KV head][pair of token and query head], and each two are woven into the `a` of mma(), so
// that a lane loads whole operands: [16 of the sum][t][two dimensions of the first, of the second, and the same again].
HEARTH_DEVICE uint16_t* prompt_query(const AttentionArgs& args, int size, int kv_head, int pair) {
  const int twos = ceil_div(args.rows * (args.heads / args.kv_heads), 2);
  return args.queries + (static_cast<int64_t>(kv_head) * twos + pair / 2) * (2 * size) + pair % 2 * 2;
}

// Where a warp leaves a query that it has prepared. A lane has every 32nd dimension.
class QueryWriter {
 public:
  HEARTH_DEVICE QueryWriter(const AttentionArgs& args, int size, int row, int head) : step_(args.prompt ? 64 : 32) {
    const int group = greater(args.heads / args.kv_heads, 1), lane = lane_index();  // there may be no queries
    first_ = args.prompt ? prompt_query(args, size, head / group, row * group + head % group) + (lane & 25) +
                               (lane & 4) * 8 + (lane & 2) * 2
                         : args.queries + (row * args.heads + head) * size + lane;
  }

  HEARTH_DEVICE void put(unsigned dimension, uint16_t half) const { first_[dimension / 32 * step_] = half; }

 private:
  uint16_t* first_;
  int step_;
};

HEARTH_DEVICE int rope_partner(const AttentionArgs& args, int i) {
  if (i >= 2 * args.pairs) return i;
  return args.adjacent ? i ^ 1 : i < args.pairs ? i + args.pairs : i - args.pairs;
}

// At that position, x[i] becomes x[i] * cosine + x[partner] * sine.
HEARTH_DEVICE void turn_to(const AttentionArgs& args, int position, int i, int partner, float& sine, float& cosine) {
  const float angle = static_cast<float>(position) * args.frequencies[args.adjacent ? i / 2 : lesser(i, partner)];
  const float turns = rintf(angle * 0.159154943F);
  fast_sin_cos(fmaf(turns, 1.74845553e-7F, fmaf(turns, -6.28318548F, angle)), sine, cosine);  // 2 pi in two parts
  sine *= i < partner ? -args.magnitude : args.magnitude;
  cosine *= args.magnitude;
}

enum HeadKind : uint8_t { kQuery, kKey, kValue };

// Norm weight and rotation at one position, as x[i] * own[i] + x[partner] * other[i], at the start of shared memory:
// own and other for queries, the same for keys, and own for values.
template <int Size>
HEARTH_DEVICE void tabulate_rotation(const AttentionArgs& args, int position) {
  auto* table = shared_at<float>(0);
  const auto weight = [](const NormArgs& norm, int i) { return norm.weight != nullptr ? norm.weight[i] : 1.0F; };
  for (int i = thread_index(); i < args.head_size; i += kAttentionThreads) {
    const int partner = rope_partner(args, i);
    const float q[2] = {weight(args.q_norm, i), weight(args.q_norm, partner)};
    const float k[2] = {weight(args.k_norm, i), weight(args.k_norm, partner)};
    table[4 * Size + i] = weight(args.v_norm, i);
    float sine = 0, cosine = 1;
    if (partner != i) turn_to(args, position, i, partner, sine, cosine);
    table[i] = q[0] * cosine;
    table[Size + i] = q[1] * sine;
    table[2 * Size + i] = k[0] * cosine;
    table[3 * Size + i] = k[1] * sine;
  }
}

// A warp normalises and rotates one head, and calls emit(dimension, number) for all Size dimensions.
template <int Size, class Emit>
HEARTH_DEVICE void prepare_head(const AttentionArgs& args, HeadKind kind, int row, int head, Emit emit) {
  const NormArgs& norm = kind == kQuery ? args.q_norm : kind == kKey ? args.k_norm : args.v_norm;
  const float* x = row_of<float>(kind == kQuery ? args.q
                                 : kind == kKey ? args.k
                                                : args.v,
                                 row) +
                   (kind == kQuery ? query_column(args, head) : head * args.head_size);
  const float* table = shared_at<float>(0) + 2 * Size * kind;
  float rotated[Size / 32];
  float squares = 0;
#pragma unroll
  for (int j = 0; j < Size / 32; ++j) {
    const int i = lesser(32 * j + lane_index(), args.head_size - 1);
    const float own = 32 * j < args.head_size ? x[i] : 0, other = x[rope_partner(args, i)];
    squares = fmaf(own, own, squares);
    rotated[j] = fmaf(other, kind == kValue || 32 * j >= args.head_size ? 0 : table[Size + i], own * table[i]);
  }
  const float factor = norm.on ? rms_factor(warp_sum(squares), args.head_size, norm.epsilon) : 1.0F;
#pragma unroll
  for (int j = 0; j < Size / 32; ++j) emit(32 * j + lane_index(), rotated[j] * factor);
}

template <int Width>
HEARTH_DEVICE void write_cache(uint16_t* page, HeadKind kind, int slot, int dimension, uint16_t half) {
  using Shape = PageShape<Width>;
  if (kind == kValue && Shape::is_shared(dimension / 64)) return;
  const int inside = kind == kKey ? block_index(interleave(slot), dimension % 64)
                                  : Shape::kSize * kPageTokens + block_index(dimension % 64, slot);
  page[dimension / (Shape::kShares && kind == kValue ? 256 : 64) * kBlockHalves + inside] = half;
}

// Adds 32 dimensions to the scores of 16 queries. `low` and `high` are the lane's eight of queries g and g + 8.
HEARTH_DEVICE void add_scores(Floats& scores, const Words<4>& low, const Words<4>& high, const Words<4>& keys) {
  mma(scores, {low[0], high[0], low[1], high[1]}, keys[0], keys[1]);
  mma(scores, {low[2], high[2], low[3], high[3]}, keys[2], keys[3]);
}

// Scales the scores of queries g and g + 8 for one page, and hides the keys that they do not see.
HEARTH_DEVICE void mask_scores(const AttentionArgs& args, Floats (&scores)[8], int page, const int (&position)[2],
                               const float (&scale)[2]) {
  const unsigned reach = args.window > 0 ? args.window : 1U << 31;
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    const int key = page * kPageTokens + key_of(i / 4, i % 4), half = i % 4 / 2;
    const bool visible = static_cast<unsigned>(position[half] - key) < reach;
    scores[i / 4][i % 4] = visible ? scores[i / 4][i % 4] * scale[half] : kMinusInfinity;
  }
}

// A softmax that takes a page at a time, for query g and perhaps query g + 8.
template <int Queries>
struct RunningSoftmax {
  float best[2] = {kNoScore, kNoScore};
  float total[2] = {0, 0};   // of this lane's keys
  float shrink[2] = {1, 1};  // by how much the latest page scaled all before it
  Words<4> weights[4] = {};

  HEARTH_DEVICE void take(const Pack<float, 2 * Queries> (&scores)[8]) {
#pragma unroll
    for (int half = 0; half < Queries; ++half) {
      float top = best[half];
#pragma unroll
      for (int i = 0; i < 8; ++i) top = fmaxf(top, fmaxf(scores[i][2 * half], scores[i][2 * half + 1]));
      top = warp_max<4>(top);
      shrink[half] = fast_exp2(best[half] - top);
      best[half] = top;
      total[half] *= shrink[half];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const float first = fast_exp2(scores[i][2 * half] - top), second = fast_exp2(scores[i][2 * half + 1] - top);
        total[half] += first + second;
        weights[i / 2][i % 2 * 2 + half] = pack_halves(first, second);
      }
    }
  }

  HEARTH_DEVICE void rescale(Floats& sums) const {
#pragma unroll
    for (int e = 0; e < 2 * Queries; ++e) sums[e] *= shrink[e / 2];
  }

  // The values of keys 32 * part and on.
  HEARTH_DEVICE void add_values(Floats& sums, int part, const Words<4>& values) const {
    mma(sums, weights[2 * part], values[0], values[1]);
    mma(sums, weights[2 * part + 1], values[2], values[3]);
  }
};

// One over the softmax's denominator, with the head's sink.
HEARTH_DEVICE float softmax_factor(const AttentionArgs& args, int head, float best, float total) {
  return fast_divide(1.0F, args.sinks != nullptr ? total + fast_exp2(fmaf(args.sinks[head], kLog2e, -best)) : total);
}

HEARTH_DEVICE float output_gate(const AttentionArgs& args, int row, int head, int dimension) {
  return args.gated ? sigmoid(row_of<float>(args.q, row)[query_column(args, head) + args.head_size + dimension]) : 1.0F;
}

}  // namespace hearth::cuda
