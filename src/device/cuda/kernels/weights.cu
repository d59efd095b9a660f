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
template <int Bits, bool InOrder, class L>
HEARTH_DEVICE void write_plane(const StoredUnit<L>& unit, int chunk, int from, uint32_t* plane) {
  constexpr int kCodes = 32 / Bits;
  constexpr int kRun = Bits < 4 ? Bits : 4;
#pragma unroll 1
  for (int index = 0; index < Bits; ++index) {
    uint32_t word = 0;
#pragma unroll 1
    for (int i = 0; i < kCodes; ++i) {
      const int n = index * kCodes + i;  // 4 * duo + its element
      const uint32_t code = unit.code(quad_index() + (n & 8), 64 * chunk + n / 16 * 32 + 8 * index_in_quad() + n % 8);
      int bit = i * Bits;
      if constexpr (!InOrder) bit = duo_bit(Bits, i / 4) + i / 2 % 2 * 4 + i % 2 * 16;
      word |= (code >> from & ((1U << Bits) - 1)) << bit;
    }
    plane[(index / kRun * 32 + lane_index()) * kRun + index % kRun] = word;
  }
}

template <class L>
HEARTH_DEVICE uint32_t head_word(const StoredUnit<L>& unit, int index) {
  using T = Tiling<L>;
  uint32_t word = 0;
  if constexpr (T::kScales == Scales::six_bits) {
    const bool offset = index >= 32;
    const int g = index / 4 % 8, part = index % 4 - 1;
    if (part < 0) return unit.factor(g, 0, offset);
    for (int half = 0; half < 2; ++half) {
      const auto of = [&](int group) { return unit.group_factor(g + 8 * half, 32 * group, offset); };
      const uint32_t top = part < 2 ? of(6 + part) & 15 : of(6) >> 4 | of(7) >> 4 << 2;
      word |= (of(2 * part) | of(2 * part + 1) << 6 | top << 12) << (16 * half);
    }
  } else {
    const int past = index - T::kGroupScaleBytes / 4;
    if (past >= 0) return unit.factor(past / T::kFactors, 0, past % T::kFactors == 1);
    constexpr int kParts = 32 / L::kGroup;
    for (int byte = 0; byte < 4; ++byte) {
      const int row = index / 4 / kParts + byte % 2 * 8;
      const int column = (index % 4 * 2 + byte / 2) * 32 + index / 4 % kParts * 16;
      const int scale = unit.group_factor(row, column, false);
      word |= static_cast<uint32_t>(L::kHasOffset ? scale | unit.group_factor(row, column, true) << 4 : scale + 128)
              << (8 * byte);
    }
  }
  return word;
}

template <class L>
HEARTH_DEVICE void write_chunk(const StoredUnit<L>& unit, int chunk, uint32_t* out) {
  using T = Tiling<L>;
  if constexpr (L::kBits >= 8) {
    write_plane<T::kLowBits, true>(unit, chunk, 0, out);
  } else {
    write_plane<T::kLowBits, L::kLookup>(unit, chunk, 0, out);
  }
  if constexpr (T::kHighBits > 0) write_plane<T::kHighBits, false>(unit, chunk, T::kLowBits, out + 32 * T::kLowBits);
  if constexpr (T::kChunkScaleWords > 0) {
    const int g = quad_index(), t = index_in_quad();
    uint32_t word = unit.factor(g, 64 * chunk + t % 2 * 32, t >= 2);
    if constexpr (T::kScales == Scales::exponents) {
      word = permute_bytes(word, unit.factor(g, 64 * chunk + 32, false), 0x7531);
    }
    if (t < T::kChunkScaleWords) out[32 * L::kBits + g * T::kChunkScaleWords + t] = word;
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
    if constexpr (T::kHeadBytes > 0) {
#pragma unroll 1
      for (int i = lane_index(); i < T::kHeadBytes / 4; i += 32)
        reinterpret_cast<uint32_t*>(out)[i] = head_word(unit, i);
    }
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
      using D = Decoder<decltype(format), true>;
      const auto head = D::load_head(unit);
      const auto chunk = D::load_chunk(unit, warp_index());
#pragma unroll
      for (int group = 0; group < 8; ++group) {
        if (group / 2 == warp_index()) a[group % 2] = D::decode(head, chunk, group, matrix.grid);
      }
    });
    if (quad_index() != token % 8) return;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Words<4>& step = a[i / 4].step[i / 2 % 2];
      const Halves pair = (token & 8) == 0 ? step[i % 2 * 2] : step[i % 2 * 2 + 1];
      const int column = block_x() * kUnitColumns + (2 * warp_index() + i / 4) * 32 + 8 * index_in_quad() + i % 4 * 2;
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
