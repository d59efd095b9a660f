// The delta rule for one span of a prompt, 16 tokens at a time on tensor cores.
//
// In a chunk, let g_i be the sum of the log decays up to token i, and A_ij = beta_i exp(g_i - g_j) k_i . k_j for j < i.
// With T = (1 + A)^-1 diag(beta) and P_ij = exp(g_i - g_j) q_i . k_j for j <= i, a state M gives
//
//     D = T (V - diag(exp g) K M),   O = diag(exp g) Q M + P D,   M' = exp(g_15) M + K' diag(exp(g_15 - g)) D.
//
// All that does not depend on M is prepared for every chunk at once; then a scan runs through the chunks.
#include "device/cuda/kernels/recurrent_parts.cuh"

namespace hearth::cuda {
namespace {

constexpr int kStride = kDeltaSize + 4;
constexpr int kSquares = kDeltaSize / 16;  // 16 x 16 squares in a chunk of one head

// A square is [lane][8 halves]: the `b` of two mma for columns 0 to 7 and 8 to 15, or the sums of two for rows.
HEARTH_DEVICE int square_index(int column, int along) {
  return column % 8 * 32 + along % 8 / 2 * 8 + column / 8 * 4 + along / 8 * 2 + along % 2;
}

// This lane's part of the square whose elements are at(column, along).
template <class At>
HEARTH_DEVICE Words<4> gather_square(At at) {
  Words<4> square;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int column = i / 2 * 8 + quad_index(), along = i % 2 * 8 + 2 * index_in_quad();
    square[i] = to_halves(at(column, along), at(column, along + 1));
  }
  return square;
}

struct ValueRecord {
  Words<4> values[kSquares][32];  // (dimension, token)
  uint16_t solve[256];            // T
  Words<4> mix[32];               // P
  float since_start[kDeltaChunk];
  float until_end[kDeltaChunk];
};
static_assert(sizeof(ValueRecord) == kValueRecordBytes);

struct KeyRecord {
  Words<4> keys[kSquares][32];     // (token, dimension)
  Words<4> queries[kSquares][32];  // (token, dimension)
  Words<4> turned[kSquares][32];   // keys as (dimension, token)
};
static_assert(sizeof(KeyRecord) == kKeyRecordBytes);

// Grid: (chunks, key heads), 256 threads.
struct PrepareChunk {
  // silu(convolution) of channel i of a value head; zeros past the span. The first chunk also leaves the history, in
  // every `step`th value head from this one.
  static HEARTH_DEVICE void convolve(const DeltaArgs& args, int head, int step, int i, float (&out)[kDeltaChunk]) {
    const RowInfo start = row_info(args.table, 0);
    const int first = block_x() * kDeltaChunk, column = delta_channel(args, head, i);
    const auto input = [&](int at) { return row_of<float>(args.qkv, at)[column]; };
    Channel channel;
    channel.load_taps(args.convolution, column);
    const Floats history = first == 0 ? load_history(args.convolution, start, head * 3 * kDeltaSize + i) : Floats{};
    channel.window = window_after(history, 0, first, input);
#pragma unroll
    for (int token = 0; token < kDeltaChunk; ++token) out[token] = input(lesser(first + token, args.rows - 1));
#pragma unroll
    for (int token = 0; token < kDeltaChunk; ++token) {
      channel.push(out[token]);
      out[token] = first + token < args.rows ? silu(channel.output()) : 0.0F;
    }
    if (first != 0) return;
    const Floats last = window_after(history, 0, args.rows, input);
    for (; head < args.value_heads; head += step)
      *history_of(args.convolution, start, head * 3 * kDeltaSize + i) = last;
  }

  // By one warp. `products` is k . k and then q . k, each [16][16].
  static HEARTH_DEVICE void solve(const DeltaArgs& args, int head, const float* products, float* a,
                                  ValueRecord& record) {
    const int token = lane_index() % kDeltaChunk, row = block_x() * kDeltaChunk + token;
    const bool present = row < args.rows;
    const float beta = present ? sigmoid(row_of<float>(args.beta, row)[head]) : 0.0F;
    float g = present ? log_decay(row_of<float>(args.alpha, row)[head], args.decay[head], args.alpha_bias[head]) : 0.0F;
#pragma unroll
    for (int reach = 1; reach < kDeltaChunk; reach *= 2) {
      const float before = shuffle(g, greater(0, token - reach));
      if (token >= reach) g += before;
    }
    const float g_end = shuffle(g, kDeltaChunk - 1);
    if (lane_index() < kDeltaChunk) {
      record.since_start[token] = fast_exp(g);
      record.until_end[token] = fast_exp(g_end - g);
    }
    record.mix[lane_index()] = gather_square([&](int i, int j) {
      const float gap = shuffle(g, i) - shuffle(g, j);
      const float decay = j <= i ? fast_exp(gap) : 0.0F;
      a[16 * i + j] = shuffle(beta, i) * decay * products[16 * i + j];
      return decay * products[256 + 16 * i + j];
    });
    sync_warp();
    float column[kDeltaChunk];  // of T, by forward substitution
#pragma unroll
    for (int i = 0; i < kDeltaChunk; ++i) {
      column[i] = i == token ? beta : 0.0F;
#pragma unroll
      for (int j = 0; j < i; ++j) column[i] = fmaf(-a[16 * i + j], column[j], column[i]);
      if (lane_index() < kDeltaChunk) record.solve[square_index(i, token)] = to_half(column[i]);
    }
    sync_warp();
  }

  static HEARTH_DEVICE void run(const DeltaArgs& args) {
    await_inputs_and_release(args.trace);
    auto* q = shared_at<float>(0);
    float* k = q + kDeltaChunk * kStride;
    float* products = k + kDeltaChunk * kStride;
    auto* value_records = reinterpret_cast<ValueRecord*>(args.value_records) + block_x() * args.value_heads;
    const int dimension = thread_index() % kDeltaSize, side = thread_index() / kDeltaSize;

    float x[kDeltaChunk];
    convolve(args, block_y(), args.key_heads, thread_index(), x);
#pragma unroll
    for (int token = 0; token < kDeltaChunk; ++token) (side == 0 ? q : k)[token * kStride + dimension] = x[token];
    for (int head = block_y() + side * args.key_heads; head < args.value_heads; head += 2 * args.key_heads) {
      convolve(args, head, args.value_heads, 2 * kDeltaSize + dimension, x);
      auto* square = reinterpret_cast<Words<2>*>(value_records[head].values[dimension / 16]);
#pragma unroll
      for (int t = 0; t < 4; ++t) {
        square[square_index(dimension % 16, 2 * t) / 4] = {to_halves(x[2 * t], x[2 * t + 1]),
                                                           to_halves(x[2 * t + 8], x[2 * t + 9])};
      }
    }
    sync_block();
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      Floats& four = reinterpret_cast<Floats*>(q + (4 * warp_index() + i) * kStride)[lane_index()];
      const Floats raw = four;
      const float factor = inverse_length(warp_sum(dot(raw, raw)), args.norm.epsilon);
      four = {raw[0] * factor, raw[1] * factor, raw[2] * factor, raw[3] * factor};
    }
    sync_block();

    KeyRecord& record = reinterpret_cast<KeyRecord*>(args.key_records)[block_x() * args.key_heads + block_y()];
    const int first = 16 * warp_index();
    const Words<4> keys = gather_square([&](int token, int at) { return k[token * kStride + first + at]; });
    const Words<4> queries = gather_square([&](int token, int at) { return q[token * kStride + first + at]; });
    record.keys[warp_index()][lane_index()] = keys;
    record.queries[warp_index()][lane_index()] = queries;
    record.turned[warp_index()][lane_index()] =
        gather_square([&](int at, int token) { return k[token * kStride + first + at]; });
    sync_block();

    // Each warp multiplies its 16 dimensions; the shares are added up where q and k were.
    float* shares = q;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Words<4>& rows = i < 2 ? keys : queries;
      Floats sums{};
      mma(sums, {rows[0], rows[2], rows[1], rows[3]}, keys[i % 2 * 2], keys[i % 2 * 2 + 1]);
#pragma unroll
      for (int e = 0; e < 4; ++e) {
        shares[512 * warp_index() + i / 2 * 256 + 16 * (quad_index() + e / 2 * 8) + i % 2 * 8 + 2 * index_in_quad() +
               e % 2] = sums[e];
      }
    }
    sync_block();
    for (int i = thread_index(); i < 512; i += 256) {
      float sum = 0;
#pragma unroll
      for (int warp = 0; warp < 8; ++warp) sum += shares[512 * warp + i];
      products[i] = sum;
    }
    sync_block();
    for (int head = block_y() + warp_index() * args.key_heads; head < args.value_heads; head += 8 * args.key_heads) {
      solve(args, head, products, products + 512 + 256 * warp_index(), value_records[head]);
    }
  }
};

// A block for each value head. Warp w keeps values 16w to 16w + 15 of the transposed state as sums of mma, which are
// also the `a` of the next product, so warps need nothing from each other until the norm. Eight more warps
// bring in the next chunk and finish the one before.
struct Scan {
  static constexpr int kScanners = 256;
  static constexpr int kHelpers = 256;

  struct Stage {
    KeyRecord key;
    ValueRecord value;
    float out[kDeltaChunk][kStride];
  };

  static HEARTH_DEVICE Words<4> as_operand(const Floats& left, const Floats& right) {
    return {pack_halves(left[0], left[1]), pack_halves(left[2], left[3]), pack_halves(right[0], right[1]),
            pack_halves(right[2], right[3])};
  }

  static HEARTH_DEVICE void multiply(Floats* sums, const Words<4>& a, const Words<4>& square) {
    mma(sums[0], a, square[0], square[1]);
    mma(sums[1], a, square[2], square[3]);
  }

  static HEARTH_DEVICE void feed(const DeltaArgs& args, int chunk, Stage& stage) {
    const auto copy = [](void* to, const uint8_t* from, int bytes) {
#pragma unroll
      for (int at = 0; at < bytes; at += 16 * kHelpers) {
        const int own = at + 16 * (thread_index() - kScanners);
        if (own < bytes) copy_async(static_cast<uint8_t*>(to) + own, from + own);
      }
    };
    const int64_t key = chunk * args.key_heads + block_x() % args.key_heads,
                  value = chunk * args.value_heads + block_x();
    copy(&stage.key, args.key_records + key * kKeyRecordBytes, kKeyRecordBytes);
    copy(&stage.value, args.value_records + value * kValueRecordBytes, kValueRecordBytes);
    commit_copies();
    // The records of a long prompt have left the L2 cache by now.
    constexpr int kAhead = 4;
    if (thread_index() == kScanners && (chunk + kAhead) * kDeltaChunk < args.rows) {
      prefetch(args.key_records + (key + kAhead * args.key_heads) * kKeyRecordBytes, kKeyRecordBytes);
      prefetch(args.value_records + (value + kAhead * args.value_heads) * kValueRecordBytes, kValueRecordBytes);
    }
  }

  static HEARTH_DEVICE void advance(Floats (&state)[2 * kSquares], Stage& stage) {
    const int lane = lane_index();
    Floats by_key[2] = {}, out[2] = {};
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      const Words<4> a = as_operand(state[2 * i], state[2 * i + 1]);
      multiply(by_key, a, stage.key.keys[i][lane]);
      multiply(out, a, stage.key.queries[i][lane]);
    }
    const Words<4> values = stage.value.values[warp_index()][lane];
    const auto token_of = [](int i) { return i / 4 * 8 + 2 * index_in_quad() + i % 2; };
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float decay = stage.value.since_start[token_of(i)];
      const float value = f16_to_float(values[i / 2 % 2 * 2 + i / 4] >> (i % 2 * 16) & 0xFFFF);
      by_key[i / 4][i % 4] = fmaf(by_key[i / 4][i % 4], -decay, value);
      out[i / 4][i % 4] *= decay;
    }
    Floats change[2] = {};
    multiply(change, as_operand(by_key[0], by_key[1]), reinterpret_cast<const Words<4>*>(stage.value.solve)[lane]);
    multiply(out, as_operand(change[0], change[1]), stage.value.mix[lane]);
#pragma unroll
    for (int i = 0; i < 8; ++i) change[i / 4][i % 4] *= stage.value.until_end[token_of(i)];
    const Words<4> kept = as_operand(change[0], change[1]);
    const float decay = stage.value.since_start[kDeltaChunk - 1];
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
#pragma unroll
      for (int e = 0; e < 8; ++e) state[2 * i + e / 4][e % 4] *= decay;
      multiply(&state[2 * i], kept, stage.key.turned[i][lane]);
    }
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      stage.out[token_of(i)][16 * warp_index() + quad_index() + i / 2 % 2 * 8] = out[i / 4][i % 4] * kDeltaQueryScale;
    }
  }

  // Each warp finishes two tokens. Meets the scanners chunks + 1 times.
  static HEARTH_DEVICE void help(const DeltaArgs& args, int chunks, Stage* stages) {
    feed(args, 0, stages[0]);
    const Floats weight = delta_norm_weight(args);
    const int first = 2 * (warp_index() - kScanners / 32);
    Floats z[2] = {};
#pragma unroll 1
    for (int chunk = 0; chunk <= chunks; ++chunk) {
      wait_for_copies<0>();
      sync_block();
      if (chunk + 1 < chunks) feed(args, chunk + 1, stages[(chunk + 1) % 2]);
      Floats next_z[2], o[2];
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        next_z[i] = load_floats(args.z, lesser(chunk * kDeltaChunk + first + i, args.rows - 1),
                                block_x() * kDeltaSize + 4 * lane_index());
        o[i] = gate_head(args, reinterpret_cast<const Floats*>(stages[(chunk + 1) % 2].out[first + i])[lane_index()],
                         weight, z[i]);
      }
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int row = (chunk - 1) * kDeltaChunk + first + i;
        if (chunk > 0 && row < args.rows) store_floats(args.out, row, block_x() * kDeltaSize + 4 * lane_index(), o[i]);
        z[i] = next_z[i];
      }
    }
  }

  static HEARTH_DEVICE void run(const DeltaArgs& args) {
    await_inputs(args.trace);
    const int chunks = ceil_div(args.rows, kDeltaChunk);
    auto* stages = shared_at<Stage>(0);
    if (thread_index() >= kScanners) {
      help(args, chunks, stages);
      return;
    }
    const RowInfo start = row_info(args.table, 0);
    float* stored =
        delta_state(args, start, block_x()) + 2 * index_in_quad() * kDeltaSize + 16 * warp_index() + quad_index();
    const auto place = [](int i) { return (i / 4 * 8 + i % 2) * kDeltaSize + i / 2 % 2 * 8; };
    Floats state[2 * kSquares];
#pragma unroll
    for (int i = 0; i < 8 * kSquares; ++i) state[i / 4][i % 4] = start.position > 0 ? stored[place(i)] : 0.0F;
#pragma unroll 1
    for (int chunk = 0; chunk < chunks; ++chunk) {
      sync_block();
      advance(state, stages[chunk % 2]);
    }
    sync_block();
#pragma unroll
    for (int i = 0; i < 8 * kSquares; ++i) stored[place(i)] = state[i / 4][i % 4];
  }
};
static_assert(2 * sizeof(Scan::Stage) == kDeltaScanSharedBytes);

}  // namespace

void add_delta_chunk_kernels(KernelTable& table) {
  table[{"delta chunks", 0}] = kernel_of<PrepareChunk, DeltaArgs, 256, 3>();
  table[{"delta scan", 0}] = kernel_of<Scan, DeltaArgs, Scan::kScanners + Scan::kHelpers>();
}

}  // namespace hearth::cuda
