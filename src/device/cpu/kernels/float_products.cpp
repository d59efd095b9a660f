// Products of F32, F16 and BF16 bands, which are [columns][rows], and unrounded activations.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/float_products.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

constexpr InputFormat kFloatInput;

template <class Element>
void repack_floats(const uint8_t* rows, size_t row_bytes, int columns, uint8_t* band) {
  constexpr size_t kSize = sizeof(Element);
  for (int first = 0; first < columns; first += 32, rows += 32 * kSize, band += 32 * kLanes * kSize) {
    for (int row = 0; row < kLanes; ++row) {
      HEARTH_UNROLL
      for (int k = 0; k < 32; ++k) memcpy(band + (k * kLanes + row) * kSize, rows + row * row_bytes + k * kSize, kSize);
    }
  }
}

template <class Element, int Tokens>
void multiply_tile(const Tile& tile) {
  const auto* band = reinterpret_cast<const Element*>(tile.weights);
  Floats sums[Tokens][2];
  for_each_sum<Tokens>([&](int t, int half)
                           HEARTH_LAMBDA { sums[t][half] = hn::Load(df, tile.sums + t * kPanel + half * kLanes); });
  const uint8_t* ahead = tile.ahead;
  constexpr int kRun = 8;  // columns between prefetches
  for (int first = 0; first < tile.columns; first += kSlab) {
    const auto* x = reinterpret_cast<const float*>(tile.input + first / kSlab * tile.slab_stride);
    for (const float* end = x + std::min(tile.columns - first, kSlab); x < end; x += kRun, band += kRun * kLanes) {
      for_each_sum<kRun * kLanes * sizeof(Element) / 64>(
          [&](int line, int half) HEARTH_LAMBDA { hwy::Prefetch(ahead + half * tile.second_band + 64 * line); });
      ahead += tile.ahead_step / (32 / kRun);
      multiply_floats<kLanes>(band, kRun, x, kFloatInput.bytes() / sizeof(float), sums,
                              tile.second_band / ptrdiff_t{sizeof(Element)});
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
  product.tile = {multiply_tile<Element, 1>, multiply_tile<Element, 2>};
  if constexpr (kTileTokens >= 4) product.tile[2] = multiply_tile<Element, 4>;
  if constexpr (kTileTokens >= 8) product.tile[3] = multiply_tile<Element, 8>;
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
