#pragma once

#include "device/cuda/kernels/decode.cuh"

// A warp's running sums over the units of one tile, for 1 to 16 tokens. Each class has
//
//     add(unit, grid, input)   where input(eight, group) points to a group of this lane's token, and
//     take(partial)            which stores the sums as [token][row] and starts again.
//
// A token gets the same bits from the one-token class of a format as from the many-token one.
namespace hearth::cuda {

// The `b` of both steps of a group.
HEARTH_DEVICE Words<4> lane_inputs(const uint16_t* group) {
  return reinterpret_cast<const Words<4>*>(group)[index_in_quad()];
}

// Leaves the sums at zero.
template <int Rows>
HEARTH_DEVICE void store_partials(float* partial, Floats (&sums)[ceil_div(Rows, 8)]) {
#pragma unroll
  for (int i = 0; i < 4 * ceil_div(Rows, 8); ++i) {
    const int token = i / 4 * 8 + 2 * index_in_quad() + i % 2;
    if (token < Rows) partial[token * kTileRows + quad_index() + i % 4 / 2 * 8] = sums[i / 4][i % 4];
    sums[i / 4][i % 4] = 0;
  }
}

// For f16 weights.
template <int Rows>
class DenseSums {
  using D = Decoder<Dense>;
  static constexpr int kEights = ceil_div(Rows, 8);

 public:
  template <class Input>
  HEARTH_DEVICE void add(const uint8_t* unit, const void* grid, Input input) {
#pragma unroll 2
    for (int index = 0; index < 4; ++index) {
      const auto chunk = D::load_chunk(unit, index);
#pragma unroll
      for (int i = 0; i < 2 * kEights; ++i) {
        const Operands a = D::weights({}, chunk, i % 2, grid);
        const Words<4> b = lane_inputs(input(i / 2, 2 * index + i % 2));
        mma(sums_[i / 2], a.step[0], b[0], b[1]);
        mma(sums_[i / 2], a.step[1], b[2], b[3]);
      }
    }
  }

  HEARTH_DEVICE void take(float* partial) { store_partials<Rows>(partial, sums_); }

 private:
  Floats sums_[kEights] = {};
};

// For grid formats. A lane takes a whole octet, whatever steps that makes of its columns, and multiplies it by its
// group's scale as integers; so only the block's scale is left for the sums.
template <class L, int Rows>
class GridSums {
  using D = Decoder<L>;
  static constexpr int kEights = ceil_div(Rows, 8);

 public:
  template <class Input>
  HEARTH_DEVICE void add(const uint8_t* unit, const void* grid, Input input) {
    const auto head = D::load_head(unit);
    Floats dots[kEights][2] = {};
#pragma unroll 4
    for (int group = 0; group < 8; ++group) {
      const Operands a = D::scaled_octets(head, group, grid);
#pragma unroll
      for (int eight = 0; eight < kEights; ++eight) {
        const uint16_t* inputs = input(eight, group);
#pragma unroll
        for (int step = 0; step < 2; ++step) {
          const auto b = *reinterpret_cast<const Words<2>*>(inputs + narrow_column(8 * index_in_quad() + 4 * step));
          mma(dots[eight][step], a.step[step], b[0], b[1]);
        }
      }
    }
#pragma unroll
    for (int i = 0; i < 4 * kEights; ++i) {
      const float dot = (dots[i / 4][0][i % 4] + dots[i / 4][1][i % 4]) * D::kOctetsToOnes;
      sums_[i / 4][i % 4] = fmaf(dot, head.scale[i % 4 / 2], sums_[i / 4][i % 4]);
    }
  }

  HEARTH_DEVICE void take(float* partial) { store_partials<Rows>(partial, sums_); }

 private:
  Floats sums_[kEights] = {};
};

// Sums of code times input, and of the inputs, for each step. Multiplying codes, and scaling only the sums of groups,
// takes half the instructions of decoding weights.
template <class L>
struct GroupSums {
  using D = Decoder<L>;
  static constexpr bool kScalePerStep = L::kGroup == 16;
  // Sums are kept in the unit of the second step's codes.
  static constexpr float kFirstStep = 1 << (D::code_bit(1) - D::code_bit(0));
  static constexpr float kToOnes = 1 << (24 - D::code_bit(1));

  Floats codes[2] = {};
  Floats inputs[2] = {};

  HEARTH_DEVICE void start(const Words<4>& b) {
#pragma unroll
    for (int step = 0; step < 2; ++step) {
      const Halves one = twice(1 << D::code_bit(1)), minus_zero = twice(0x8000 | D::zero_code() << D::code_bit(step));
      if constexpr (L::kHasOffset)
        mma(inputs[kScalePerStep ? step : 0], {one, one, one, one}, b[2 * step], b[2 * step + 1]);
      if constexpr (D::zero_code() != 0) {
        mma(codes[step], {minus_zero, minus_zero, minus_zero, minus_zero}, b[2 * step], b[2 * step + 1]);
      }
    }
  }

  HEARTH_DEVICE void add(const Operands& a, const Words<4>& b) {
    mma(codes[0], a.step[0], b[0], b[1]);
    mma(codes[1], a.step[1], b[2], b[3]);
  }

  // Adds element e, which is of `group` in the chunk that has these scales.
  HEARTH_DEVICE void scale(float& sum, int e, const typename D::Head& head, const typename D::ChunkScales& scales,
                           int group) const {
    const auto own = [&](Halves pair) { return half_to_float(pair, e / 2); };
#pragma unroll
    for (int step = 0; step < (kScalePerStep ? 2 : 1); ++step) {
      const Factors by = D::factors(head, scales, group, step);
      const float dot = !kScalePerStep ? fmaf(codes[0][e], kFirstStep, codes[1][e])
                        : step == 0    ? codes[0][e] * kFirstStep
                                       : codes[1][e];
      sum = fmaf(dot, own(by.scale), sum);
      if constexpr (L::kHasOffset) sum = fmaf(inputs[step][e], own(by.offset), sum);
    }
  }
};

// One token leaves seven columns of mma unused, so column j takes group j alone, with zeros for the others. Lane t
// then ends a unit with the sums of chunk t, and decodes only that chunk's scales.
template <class L>
class OneTokenSums {
  using D = Decoder<L>;

 public:
  HEARTH_DEVICE OneTokenSums() {
#pragma unroll
    for (int group = 0; group < 8; ++group) {
      masks_[group] = quad_index() == group ? static_cast<int>(twice(0x3C00)) : 0;
      compute_now(masks_[group]);
    }
  }

  template <class Input>
  HEARTH_DEVICE void add(const uint8_t* unit, const void* /*grid*/, Input input) {
    const Words<4> b = lane_inputs(input(0, quad_index()));
    const auto head = D::load_head(unit);
    const auto scales = D::load_scales(unit, index_in_quad());
    GroupSums<L> groups;
    groups.start(b);
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const auto chunk = D::load_chunk(unit, index);
#pragma unroll
      for (int group = 0; group < 2; ++group) {
        const Halves mask = masks_[2 * index + group];
        groups.add(D::codes(chunk, group),
                   {halves_mul(b[0], mask), halves_mul(b[1], mask), halves_mul(b[2], mask), halves_mul(b[3], mask)});
      }
    }
#pragma unroll
    for (int e = 0; e < 4; ++e) groups.scale(sums_[e / 2], e, head, scales, e % 2);
  }

  HEARTH_DEVICE void take(float* partial) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float pair = sums_[half] + shuffle_xor(sums_[half], 1);
      const float all = pair + shuffle_xor(pair, 2);
      if (index_in_quad() == 0) partial[quad_index() + 8 * half] = all * GroupSums<L>::kToOnes;
      sums_[half] = 0;
    }
  }

 private:
  int masks_[8];  // the f16 one or zero, twice
  float sums_[2] = {};
};

template <class L, int Rows>
class ManyTokenSums {
  using D = Decoder<L>;
  static constexpr int kEights = Rows / 8;

 public:
  template <class Input>
  HEARTH_DEVICE void add(const uint8_t* unit, const void* /*grid*/, Input input) {
    Words<4> first[8];  // they come from far, so ask for them together where registers allow
#pragma unroll
    for (int group = 0; group < 8 && Rows == 8; ++group) first[group] = lane_inputs(input(0, group));
    const auto head = D::load_head(unit);
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const auto chunk = D::load_chunk(unit, index);
#pragma unroll
      for (int group = 0; group < 2; ++group) {
        const Operands a = D::codes(chunk, group);
#pragma unroll
        for (int eight = 0; eight < kEights; ++eight) {
          const Words<4> b = Rows == 8 ? first[2 * index + group] : lane_inputs(input(eight, 2 * index + group));
          GroupSums<L> tokens;
          tokens.start(b);
          tokens.add(a, b);
#pragma unroll
          for (int e = 0; e < 4; ++e) tokens.scale(sums_[eight][index][e], e, head, chunk.scales, group);
        }
      }
    }
  }

  HEARTH_DEVICE void take(float* partial) {
    Floats totals[kEights];
#pragma unroll
    for (int eight = 0; eight < kEights; ++eight) {
      Floats(&of)[4] = sums_[eight];
#pragma unroll
      for (int e = 0; e < 4; ++e)
        totals[eight][e] = ((of[0][e] + of[1][e]) + (of[2][e] + of[3][e])) * GroupSums<L>::kToOnes;
      of[0] = of[1] = of[2] = of[3] = {};
    }
    store_partials<Rows>(partial, totals);
  }

 private:
  Floats sums_[kEights][4] = {};  // by chunk, as the lanes of one token keep them
};

template <class L, int Rows>
HEARTH_DEVICE auto narrow_sums() {
  if constexpr (L::kWeights == 1) {
    return DenseSums<Rows>{};
  } else if constexpr (L::kGrid) {
    return GridSums<L, Rows>{};
  } else if constexpr (Rows == 1) {
    return OneTokenSums<L>{};
  } else {
    return ManyTokenSums<L, Rows>{};
  }
}

}  // namespace hearth::cuda
