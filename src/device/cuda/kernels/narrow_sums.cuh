#pragma once

#include <type_traits>

#include "device/cuda/kernels/decode.cuh"

// A warp's running sums over the units of one tile, for 1 to 16 tokens. Each class has
//
//     add(unit, grid, input)   where input(eight, group) is the `b` of a group for eight tokens, and
//     take(partial)            which stores the sums as [token][row] and starts again.
//
// A token gets the same bits from the one-token class of a format as from the many-token one.
namespace hearth::cuda {

template <int Rows>
HEARTH_DEVICE void store_partial(float* partial, int eight, const Floats& sums) {
#pragma unroll
  for (int e = 0; e < 4; ++e) {
    const int token = 8 * eight + 2 * index_in_quad() + e % 2;
    if (token < Rows) partial[token * kTileRows + quad_index() + e / 2 * 8] = sums[e];
  }
}

// For formats whose weights are decoded in full.
template <class L, int Rows>
class WeightSums {
  using D = Decoder<L>;
  static constexpr int kEights = ceil_div(Rows, 8);

 public:
  template <class Input>
  HEARTH_DEVICE void add(const uint8_t* unit, const void* grid, Input input) {
    const auto head = D::load_head(unit);
#pragma unroll 2
    for (int index = 0; index < 4; ++index) {
      const auto chunk = D::load_chunk(unit, index);
#pragma unroll
      for (int group = 0; group < 2; ++group) {
        const Operands a = D::weights(head, chunk, group, grid);
#pragma unroll
        for (int eight = 0; eight < kEights; ++eight) {
          const Words<4> b = input(eight, 2 * index + group);
          mma(sums_[eight][0], a.step[0], b[0], b[1]);
          mma(sums_[eight][1], a.step[1], b[2], b[3]);
        }
      }
    }
  }

  HEARTH_DEVICE void take(float* partial) {
#pragma unroll
    for (int eight = 0; eight < kEights; ++eight) {
#pragma unroll
      for (int e = 0; e < 4; ++e) sums_[eight][0][e] += sums_[eight][1][e];
      store_partial<Rows>(partial, eight, sums_[eight][0]);
      sums_[eight][0] = sums_[eight][1] = {};
    }
  }

 private:
  Floats sums_[kEights][2] = {};  // a chain for each step hides the latency of mma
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
    const Words<4> b = input(0, quad_index());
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
    Words<4> first[8];  // they come from far, so ask for them together
#pragma unroll
    for (int group = 0; group < 8; ++group) first[group] = input(0, group);
    const auto head = D::load_head(unit);
#pragma unroll
    for (int index = 0; index < 4; ++index) {
      const auto chunk = D::load_chunk(unit, index);
#pragma unroll
      for (int group = 0; group < 2; ++group) {
        const Operands a = D::codes(chunk, group);
#pragma unroll
        for (int eight = 0; eight < kEights; ++eight) {
          const Words<4> b = eight == 0 ? first[2 * index + group] : input(eight, 2 * index + group);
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
#pragma unroll
    for (int eight = 0; eight < kEights; ++eight) {
      Floats(&of)[4] = sums_[eight];
#pragma unroll
      for (int e = 0; e < 4; ++e) of[0][e] = ((of[0][e] + of[1][e]) + (of[2][e] + of[3][e])) * GroupSums<L>::kToOnes;
      store_partial<Rows>(partial, eight, of[0]);
      of[0] = of[1] = of[2] = of[3] = {};
    }
  }

 private:
  Floats sums_[kEights][4] = {};  // by chunk, as the lanes of one token keep them
};

template <class L, int Rows>
using NarrowSums = std::conditional_t<!Decoder<L>::kScalesLater, WeightSums<L, Rows>,
                                      std::conditional_t<Rows == 1, OneTokenSums<L>, ManyTokenSums<L, Rows>>>;

}  // namespace hearth::cuda
