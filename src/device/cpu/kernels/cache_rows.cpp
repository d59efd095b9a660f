// What happens to a key and a value on their way into a page.

#include <cmath>

#include "device/cpu/kernels/attention.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/cache_rows.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

void rotate(const float* turns, int pairs, bool adjacent, float* x) {
  const float* sines = turns + 2 * pairs;
  if (adjacent) {
    for_each_vector(2 * pairs, [&](auto at) HEARTH_LAMBDA {
      const Floats both = at.load(x);
      at.store(hn::MulAdd(both, at.load(turns), hn::Mul(hn::Reverse2(df, both), at.load(sines))), x);
    });
    return;
  }
  for_each_vector(pairs, [&](auto at) HEARTH_LAMBDA {
    const Floats first = at.load(x);
    const Floats second = at.load(x + pairs);
    at.store(hn::MulAdd(first, at.load(turns), hn::Mul(second, at.load(sines))), x);
    at.store(hn::MulAdd(second, at.load(turns), hn::Mul(first, at.load(sines + pairs))), x + pairs);
  });
}

void transform(const CachePart& part, float* x) {
  const int width = part.width;
  for (int stride = 1; stride < kLanes; stride *= 2) {
    const Words lanes = hn::Iota(di32, 0);
    const auto partners = hn::IndicesFromVec(df, hn::Xor(lanes, hn::Set(di32, stride)));
    const auto second = hn::RebindMask(df, hn::TestBit(lanes, hn::Set(di32, stride)));
    const Floats signs = hn::IfThenElse(second, hn::Set(df, -1), hn::Set(df, 1));
    for (int i = 0; i < width; i += kLanes) {
      const Floats own = hn::LoadU(df, x + i);
      hn::StoreU(hn::MulAdd(own, signs, hn::TableLookupLanes(own, partners)), df, x + i);
    }
  }
  for (int stride = kLanes; stride < part.span; stride *= 2) {
    for (int i = 0; i < width; i = (i + stride + kLanes) & ~stride) {
      const Floats first = hn::LoadU(df, x + i);
      const Floats second = hn::LoadU(df, x + i + stride);
      hn::StoreU(hn::Add(first, second), df, x + i);
      hn::StoreU(hn::Sub(first, second), df, x + i + stride);
    }
  }
}

void subtract_centre(const CachePart& part, const uint8_t* page, float* x) {
  const auto* centre = reinterpret_cast<const hwy::float16_t*>(page + part.centre_at);
  for (int i = 0; i < part.width; i += kLanes)
    hn::StoreU(hn::Sub(hn::LoadU(df, x + i), load_floats(centre + i)), df, x + i);
}

// Where a slot's numbers are in a block: number i is at first + i / Pair * stride + i % Pair * second.
struct Places {
  int first, stride, second;
};

template <int Pair>
HWY_INLINE Places places_of(const CachePart& part, int slot) {
  if (part.first == 0) return {slot / kPanel * part.span * kPanel + slot % kPanel * Pair, Pair * kPanel, 1};
  return {slot / Pair * Pair * part.span + slot % Pair, Pair * Pair, Pair};
}

template <class T>
void store_floats(const CachePart& part, const float* x, float largest, int slot, uint8_t* codes) {
  const hn::Rebind<T, decltype(df)> narrow;
  const Places places = places_of<1>(part, slot);
  for (int block = 0; block < part.width; block += part.span) {
    T* to = reinterpret_cast<T*>(codes) + block * kPageTokens + places.first;
    for (int i = 0; i < part.span; i += kLanes) {
      const Floats bounded = hn::Clamp(hn::LoadU(df, x + block + i), hn::Set(df, -largest), hn::Set(df, largest));
      T numbers[kLanes];
      T* target = places.stride == 1 ? to + i : numbers;
      if constexpr (hwy::IsSame<T, float>()) {
        hn::StoreU(bounded, df, target);
      } else {
        const hn::RebindToUnsigned<decltype(narrow)> bits;
        hn::StoreU(hn::BitCast(bits, hn::DemoteTo(narrow, bounded)), bits, reinterpret_cast<uint16_t*>(target));
      }
      if (places.stride == 1) continue;
      HEARTH_UNROLL
      for (int lane = 0; lane < kLanes; ++lane) memcpy(&to[(i + lane) * kPanel], &numbers[lane], sizeof(T));
    }
  }
}

// Indices into a CellTable.
HWY_INLINE Words cells_of(Floats x, float factor) {
  const Words cells = hn::ConvertInRangeTo(di32, hn::Floor(hn::Mul(x, hn::Set(df, factor))));
  return hn::Add(hn::Clamp(cells, hn::Set(di32, -kCells / 2), hn::Set(di32, kCells / 2 - 1)),
                 hn::Set(di32, kCells / 2));
}

GroupFit fit_group(const CacheCode& code, const CellTable& table, const float* x) {
  Floats lows = hn::Zero(df), highs = lows, all_squares = lows;
  for (int i = 0; i < code.group; i += kLanes) {
    const Floats numbers = hn::LoadU(df, x + i);
    lows = hn::Min(lows, numbers);
    highs = hn::Max(highs, numbers);
    all_squares = hn::MulAdd(numbers, numbers, all_squares);
  }
  const float least = hn::ReduceMin(df, lows), most = hn::ReduceMax(df, highs);
  GroupFit best{trial_factor(code, least, most, 0)};
  if (code.trials == 1) return best;
  const float squares = hn::ReduceSum(df, all_squares);
  for (int trial = 0; trial < code.trials; ++trial) {
    const float factor = trial_factor(code, least, most, trial);
    Floats products = hn::Zero(df), level_squares = products;
    for (int i = 0; i < code.group; i += kLanes) {
      const Floats numbers = hn::LoadU(df, x + i);
      const Floats levels = hn::GatherIndex(df, table.levels.data(), cells_of(numbers, factor));
      products = hn::MulAdd(numbers, levels, products);
      level_squares = hn::MulAdd(levels, levels, level_squares);
    }
    const GroupFit fit{factor, squares, hn::ReduceSum(df, products), hn::ReduceSum(df, level_squares)};
    if (trial == 0 || fit.merit() > best.merit()) best = fit;
  }
  return best;
}

HWY_INLINE void put_bits(uint8_t* byte, unsigned shift, unsigned bits, unsigned value) {
  const unsigned mask = ((1U << bits) - 1) << shift;
  *byte = (*byte & ~mask) | (value << shift & mask);
}

HWY_INLINE void put_code(uint8_t* codes, unsigned bits, unsigned index, uint8_t code) {
  if (bits == 8) {
    codes[index] = code;
    return;
  }
  const unsigned low = bits & ~1U, run = index / kPackedRun % 8;
  uint8_t* unit = codes + index / (8 * kPackedRun) * bits * kPackedRun + index % kPackedRun;
  put_bits(unit + run * low / 8 * kPackedRun, run * low % 8, low, code);
  if (low != bits) put_bits(unit + low * kPackedRun, run, 1, code >> low);
}

void store_codes(const CachePart& part, const CellTable& table, const float* x, int slot, uint8_t* page) {
  const int group = part.code.group, bits = part.code.bits;
  const Places places = places_of<2>(part, slot);
  uint8_t* codes = page + part.codes_at;
  auto* scale = reinterpret_cast<uint16_t*>(page + part.scales_at) + slot;
  for (int first = 0; first < part.width; first += group, scale += kPageTokens) {
    const GroupFit fit = fit_group(part.code, table, x + first);
    *scale = fit.scale(part.code);
    int32_t cells[kLargestSpan];
    for (int i = 0; i < group; i += kLanes)
      hn::StoreU(cells_of(hn::LoadU(df, x + first + i), fit.factor), di32, cells + i);
    const int inside = first % part.span;
    int index = (first - inside) * kPageTokens + places.first + inside / 2 * places.stride;
    for (int i = 0; i < group; i += 2, index += places.stride) {
      put_code(codes, bits, index, table.codes[cells[i]]);
      put_code(codes, bits, index + places.second, table.codes[cells[i + 1]]);
    }
  }
}

void store(const CachePart& part, const CellTable& table, const float* x, int slot, uint8_t* page) {
  constexpr float kLargestFloat = 1e38F;
  uint8_t* codes = page + part.codes_at;
  if (part.type == CacheType::f16) return store_floats<hwy::float16_t>(part, x, kLargestHalf, slot, codes);
  if (part.type == CacheType::bf16) return store_floats<hwy::bfloat16_t>(part, x, kLargestFloat, slot, codes);
  if (part.type == CacheType::f32) return store_floats<float>(part, x, kLargestFloat, slot, codes);
  store_codes(part, table, x, slot, page);
}

}  // namespace

void add_cache_rows(AttentionKernels& kernels) {
  kernels.rotate = rotate;
  kernels.transform = transform;
  kernels.subtract_centre = subtract_centre;
  kernels.store = store;
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
