// Products of F32, F16 and BF16 panels, which are [columns][panel], and unrounded activations.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/float_products.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

constexpr InputFormat kFloatInput;

template <class Element>
void repack_floats(const uint8_t* rows, size_t row_bytes, int columns, uint8_t* panel) {
  constexpr size_t kSize = sizeof(Element);
  for (int first = 0; first < columns; first += 32, rows += 32 * kSize, panel += 32 * kPanel * kSize) {
    for (int row = 0; row < kPanel; ++row) {
      HEARTH_UNROLL
      for (int k = 0; k < 32; ++k)
        memcpy(panel + (k * kPanel + row) * kSize, rows + row * row_bytes + k * kSize, kSize);
    }
  }
}

template <class Element, int Tokens>
void multiply_tile(const Tile& tile) {
  const auto* panel = reinterpret_cast<const Element*>(tile.weights);
  Floats sums[Tokens][2];
  for_each_sum<Tokens>([&](int t, int half)
                           HEARTH_LAMBDA { sums[t][half] = hn::Load(df, tile.sums + t * kPanel + half * kLanes); });
  for (int column = 0; column < tile.columns; column += kSlab, panel += kSlab * kPanel) {
    const auto* x = reinterpret_cast<const float*>(tile.input + column / kSlab * tile.slab_stride);
    multiply_floats(panel, std::min(tile.columns - column, kSlab), x, kFloatInput.bytes() / sizeof(float), sums);
  }
  for_each_sum<Tokens>([&](int t, int half)
                           HEARTH_LAMBDA { hn::Store(sums[t][half], df, tile.sums + t * kPanel + half * kLanes); });
}

template <class Element>
void describe(Kernels& kernels, WeightType type) {
  ProductKernels& product = kernels.products[static_cast<size_t>(type)];
  product.slab_bytes = kSlab * kPanel * sizeof(Element);
  product.repack = repack_floats<Element>;
  product.tile = {multiply_tile<Element, 1>, multiply_tile<Element, 2>};
  if constexpr (kTileTokens >= 4) product.tile[2] = multiply_tile<Element, 4>;
  if constexpr (kTileTokens >= 8) product.tile[3] = multiply_tile<Element, 8>;
  product.strip_columns = std::max(kStripBytes / product.slab_bytes, 1) * kSlab;
}

}  // namespace

void add_float_products(Kernels& kernels) {
  describe<float>(kernels, WeightType::F32);
  describe<hwy::float16_t>(kernels, WeightType::F16);
  describe<hwy::bfloat16_t>(kernels, WeightType::BF16);
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
