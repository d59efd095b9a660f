// Puts stored weights into tiles, and reads single rows back out of them.
#include "device/cuda/kernels/decode.cuh"

namespace hearth::cuda {
namespace {

// The stored weights of one unit. Rows and columns past the matrix have a scale of zero.
template <class L>
struct StoredUnit {
  const RepackArgs& args;
  int tile, first_column;

  HEARTH_DEVICE const uint8_t* block(int row, int column) const {
    const bool paired = args.up != nullptr;
    const int stored_row = paired ? tile * 8 + row % 8 : tile * kTileRows + row;
    if (stored_row >= args.rows || first_column + column >= args.matrix.columns) return nullptr;
    const uint8_t* start =
        (paired && row >= 8 ? args.up : args.main) + static_cast<int64_t>(stored_row) * args.row_bytes;
    if constexpr (L::kWeights == 1) {
      return start + (first_column + column) * (args.stored_type == WeightType::F32 ? 4 : 2);
    } else {
      return start + (first_column + column) / L::kWeights * L::kBytes;
    }
  }

  HEARTH_DEVICE uint32_t code(int row, int column) const {
    const uint8_t* bytes = block(row, column);
    if (bytes == nullptr) return 0;
    if constexpr (L::kWeights > 1) {
      return L::code(bytes, column % L::kWeights);
    } else {
      if (args.stored_type == WeightType::F32) return to_half(layout::load<float>(bytes));
      const auto half = layout::load<uint16_t>(bytes);
      return args.stored_type == WeightType::F16 ? half : to_half(bf16_to_float(half));
    }
  }

  // The block's scale or offset, for rows (g, g + 8).
  HEARTH_DEVICE Halves factor(int g, int column, bool offset) const {
    Halves pair = 0;
    for (int half = 0; half < 2; ++half) {
      const uint8_t* bytes = block(g + 8 * half, column);
      if (bytes != nullptr) pair |= uint32_t{to_half(offset ? L::offset(bytes) : L::scale(bytes))} << (16 * half);
    }
    return pair;
  }

  HEARTH_DEVICE int group_factor(int row, int column, bool offset) const {
    const uint8_t* bytes = block(row, column);
    if (bytes == nullptr) return 0;
    return offset ? L::group_offset(bytes, column / L::kGroup) : L::group_scale(bytes, column / L::kGroup);
  }
};

// Writes bits [from, from + Bits) of this lane's codes in a chunk.
template <int Bits, class L>
HEARTH_DEVICE void write_plane(const StoredUnit<L>& unit, int chunk, int from, uint32_t* plane) {
  constexpr int kCodes = 32 / Bits;
  constexpr int kRun = Bits < 4 ? Bits : 4;
#pragma unroll 1
  for (int index = 0; index < Bits; ++index) {
    uint32_t word = 0;
#pragma unroll 1
    for (int i = 0; i < kCodes; ++i) {
      const int n = index * kCodes + i;  // (group, h, o, s, e), or for f16 the operands' own (group, s, o, h, e)
      const int h = Bits == 16 ? n / 2 % 2 : n / 8 % 2, s = Bits == 16 ? n / 8 % 2 : n / 2 % 2;
      const int column = 64 * chunk + n / 16 * 32 + 16 * s + 4 * index_in_quad() + n / 4 % 2 * 2 + n % 2;
      const uint32_t code = unit.code(quad_index() + 8 * h, column) >> from & ((1U << Bits) - 1);
      if constexpr (L::kType == WeightType::MXFP4) {
        word |= ((code & 7) << fp4_magnitude_bit(i / 2) | code >> 3 << fp4_sign_bit(i / 2)) << (i % 2 * 16);
      } else if constexpr (Bits >= 8 || L::kLookup) {
        word |= code << (i * Bits);
      } else {
        word |= code << (duo_bit(Bits, i / 4) + 4 * s + i % 2 * 16);
      }
    }
    plane[(index / kRun * 32 + lane_index()) * kRun + index % kRun] = word;
  }
}

// Lane (g, t) writes the scales of chunk t.
template <class L>
HEARTH_DEVICE void write_head(const StoredUnit<L>& unit, uint8_t* head) {
  using T = Tiling<L>;
  const int g = quad_index(), t = index_in_quad(), place = 8 * t + g;
  uint32_t nibbles = 0;
#pragma unroll 1
  for (int i = 0; i < 4 * T::kScaleWords; ++i) {
    const int row = g + i % 2 * 8, column = 64 * t + i / 2 * L::kGroup;
    const int scale = unit.group_factor(row, column, false), offset = unit.group_factor(row, column, true);
    nibbles |= (offset & 15) << (i % 2 * 8 + i / 2 * 4);
    head[4 * T::kScaleWords * place + i] = T::kScales == Scales::six_bits ? scale | offset >> 4 << 6
                                           : L::kHasOffset                ? scale | offset << 4
                                                                          : scale + 128;
  }
  if constexpr (T::kScales == Scales::six_bits) reinterpret_cast<uint16_t*>(head + 128)[place] = nibbles;
  if (t < T::kFactors)
    reinterpret_cast<Halves*>(head + T::kGroupScaleBytes)[g * T::kFactors + t] = unit.factor(g, 0, t == 1);
}

template <class L>
HEARTH_DEVICE void write_chunk(const StoredUnit<L>& unit, int chunk, uint32_t* out) {
  using T = Tiling<L>;
  write_plane<T::kLowBits>(unit, chunk, 0, out);
  if constexpr (T::kHighBits > 0) write_plane<T::kHighBits>(unit, chunk, T::kLowBits, out + 32 * T::kLowBits);
  if constexpr (L::kWeights == 32) {
    const int g = quad_index(), t = index_in_quad();
    uint32_t word = unit.factor(g, 64 * chunk + t % 2 * 32, t >= 2);
    if constexpr (T::kScales == Scales::exponents) {
      word = permute_bytes(word, unit.factor(g, 64 * chunk + 32, false), 0x7531);
    }
    if (t < T::kScaleWords) out[32 * L::kBits + g * T::kScaleWords + t] = word;
  }
}

template <class L>
HEARTH_DEVICE void write_unit(const StoredUnit<L>& unit, uint8_t* out) {
  using T = Tiling<L>;
  if constexpr (L::kGrid) {
    for (int i = lane_index(); i < T::kHeadBytes; i += 32) {
      const uint8_t* block = unit.block(i / L::kBytes, 0);
      out[i] = block != nullptr ? block[i % L::kBytes] : 0;
    }
  } else {
    if constexpr (T::kInHead) write_head(unit, out);
#pragma unroll 1
    for (int chunk = 0; chunk < 4 && unit.first_column + kChunkColumns * chunk < unit.args.matrix.columns; ++chunk) {
      write_chunk(unit, chunk, reinterpret_cast<uint32_t*>(out + T::kHeadBytes + chunk * T::kChunkBytes));
    }
  }
}

// A warp for each unit. Grid: (tiles, runs of four units).
struct Repack {
  static HEARTH_DEVICE void run(const RepackArgs& args) {
    const int unit = 4 * block_y() + warp_index();
    if (unit * kUnitColumns >= args.matrix.columns) return;
    uint8_t* out = args.out + static_cast<int64_t>(block_x()) * args.matrix.tile_bytes + unit * args.matrix.unit_bytes;
    with_layout(args.matrix.type, [&](auto format) {
      write_unit(StoredUnit<decltype(format)>{args, block_x(), unit * kUnitColumns}, out);
    });
  }
};

// A warp for each chunk of the row. Grid: (units, rows).
struct EmbedRow {
  static HEARTH_DEVICE void run(const EmbedArgs& args) {
    await_inputs_and_release(args.trace);
    const RowInfo row = row_info(args.table, block_y());
    const Token token = row.token == kLastPick ? args.last_picks[row.sequence] : row.token;
    const MatrixArgs& matrix = args.matrix;
    const uint8_t* unit =
        matrix.data + static_cast<int64_t>(token / kTileRows) * matrix.tile_bytes + block_x() * matrix.unit_bytes;
    Operands a[2] = {};
    with_layout(matrix.type, [&](auto format) {
      using D = Decoder<decltype(format)>;
      const auto head = D::load_head(unit);
      const auto chunk = D::load_chunk(unit, warp_index());
#pragma unroll
      for (int group = 0; group < 2; ++group) a[group] = D::weights(head, chunk, group, matrix.grid);
    });
    if (quad_index() != token % 8) return;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Words<4>& step = a[i / 4].step[i / 2 % 2];
      const Halves pair = (token & 8) == 0 ? step[i % 2 * 2] : step[i % 2 * 2 + 1];
      const int column =
          block_x() * kUnitColumns + (2 * warp_index() + i / 4) * 32 + i / 2 % 2 * 16 + 4 * index_in_quad() + i % 2 * 2;
      if (column >= matrix.columns) break;
      store_pair(args.out, block_y(), column, args.scale * f16_to_float(pair & 0xFFFF),
                 args.scale * f16_to_float(pair >> 16));
    }
  }
};

}  // namespace

void add_weight_kernels(KernelTable& table) {
  table[{"repack", 0}] = kernel_of<Repack, RepackArgs, 128>();
  table[{"embed", 0}] = kernel_of<EmbedRow, EmbedArgs, 128>();
}

}  // namespace hearth::cuda
