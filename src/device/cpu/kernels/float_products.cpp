// Products of F32, F16 and BF16 bands, which are [columns][rows], and unrounded activations.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/float_products.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

constexpr InputFormat kFloatInput;

// Columns of a row that lie side by side. Two BF16 numbers in a word become floats in one instruction each.
template <class Element>
constexpr int kTogether = hwy::IsSame<Element, hwy::bfloat16_t>() ? 2 : 1;

template <class Element>
void repack_floats(const uint8_t* rows, size_t row_bytes, int columns, uint8_t* band) {
  constexpr size_t kSize = kTogether<Element> * sizeof(Element);
  constexpr int kCount = 32 / kTogether<Element>;
  for (int first = 0; first < columns; first += 32, rows += kCount * kSize, band += kCount * kLanes * kSize) {
    for (int row = 0; row < kLanes; ++row) {
      HEARTH_UNROLL
      for (int k = 0; k < kCount; ++k) {
        memcpy(band + (k * kLanes + row) * kSize, rows + row * row_bytes + k * kSize, kSize);
      }
    }
  }
}

template <class Element>
HWY_INLINE Floats load_column(const uint8_t* band, int column) {
  if constexpr (kTogether<Element> == 2) {
    const Words two = load_words(band + column / 2 * 4 * kLanes);
    return hn::BitCast(df, column % 2 == 0 ? hn::ShiftLeft<16>(two) : hn::And(two, hn::Set(di32, -0x10000)));
  } else {
    return load_floats(reinterpret_cast<const Element*>(band) + column * kLanes);
  }
}

template <class Element, int Tokens>
void multiply_tile(const Tile& given) {
  constexpr int kRun = 8;  // columns between prefetches
  constexpr int kRunBytes = kRun * kLanes * sizeof(Element);
  constexpr int kRecordFloats = kFloatInput.bytes() / sizeof(float);
  Tile tile = given;
  Floats sums[Tokens][2];
  for_each_sum<Tokens>([&](int t, int half)
                           HEARTH_LAMBDA { sums[t][half] = hn::Load(df, tile.sums + t * kPanel + half * kLanes); });
  for (; tile.columns > 0; tile.columns -= kSlab, tile.input += tile.slab_stride) {
    const auto* x = reinterpret_cast<const float*>(tile.input);
    const float* next = x + Tokens * kRecordFloats;  // the next tile's records
    for (const float* end = x + std::min(tile.columns, kSlab); x < end; x += kRun, tile.weights += kRunBytes) {
      for_each_sum<kRunBytes / 64>(
          [&](int line, int half) HEARTH_LAMBDA { hwy::Prefetch(tile.ahead + half * tile.second_band + 64 * line); });
      tile.ahead += tile.ahead_step / (32 / kRun);
      if constexpr (Tokens > kTileTokens / 2) {
        HEARTH_UNROLL
        for (int i = 0; i < Tokens * kRun; i += 16) hwy::Prefetch(next + i);
        next += Tokens * kRun;
      }
      HEARTH_UNROLL
      for (int k = 0; k < kRun; ++k) {
        asm volatile("" ::: "memory");  // nothing loaded is kept for the next column, since the registers are full
        const Floats columns[2] = {load_column<Element>(tile.weights, k),
                                   load_column<Element>(tile.weights + tile.second_band, k)};
        for_each_sum<Tokens>([&](int t, int half) HEARTH_LAMBDA {
          sums[t][half] = hn::MulAdd(columns[half], hn::Set(df, x[t * kRecordFloats + k]), sums[t][half]);
        });
      }
    }
  }
  for_each_sum<Tokens>([&](int t, int half)
                           HEARTH_LAMBDA { hn::Store(sums[t][half], df, tile.sums + t * kPanel + half * kLanes); });
}

template <class Element>
void describe(Kernels& kernels, WeightType type) {
  ProductKernels& product = kernels.products[static_cast<size_t>(type)];
  product.slab_bytes = kSlab * kLanes * sizeof(Element);
  product.repack = repack_floats<Element>;
  product.tiles = {nullptr, multiply_tile<Element, 1>, multiply_tile<Element, 2>};
  if constexpr (kTileTokens >= 4) {
    // Eight accumulators are only just as many as two FMA units have in flight, so AVX2 fills its registers.
    product.tiles[3] = multiply_tile<Element, 3>;
    product.tiles[4] = multiply_tile<Element, 4>;
    product.tiles[6] = multiply_tile<Element, 6>;
  }
  if constexpr (kTileTokens >= 8) product.tiles[8] = multiply_tile<Element, 8>;
  product.strip_columns = std::max(kStripBytes / 2 / product.slab_bytes, 1) * kSlab;
}

}  // namespace

void add_float_products(Kernels& kernels) {
  describe<float>(kernels, WeightType::F32);
  describe<hwy::float16_t>(kernels, WeightType::F16);
  describe<hwy::bfloat16_t>(kernels, WeightType::BF16);
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
