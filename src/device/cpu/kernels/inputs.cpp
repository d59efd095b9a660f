// From a row of floats to the records that products read.

#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/inputs.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

constexpr hn::Full128<float> four_floats;

// The sum of a vector's 128-bit parts.
template <class D>
HWY_INLINE hn::Vec128<float> fold(D /*d*/, hn::Vec<D> floats) {
  if constexpr (hn::MaxLanes(D()) == 4) {
    return floats;
  } else {
    const hn::Half<D> half;
    return fold(half, hn::Add(hn::LowerHalf(half, floats), hn::UpperHalf(half, floats)));
  }
}

// One of a group's sums in each lane.
HWY_INLINE hn::Vec128<float> group_sums(const InputFormat& format, Floats lanes) {
  auto four = fold(df, lanes);
  four = hn::Add(four, hn::Reverse2(four_floats, four));
  return format.pairs ? four : hn::Add(four, hn::Reverse(four_floats, four));
}

// The most that one of a block's sums can reach with weights up to 1. Weights without a bias are never negative, so
// only the values of one sign add up.
HWY_INLINE float heaviest_sum(const InputFormat& format, const float* x) {
  auto heaviest = hn::Zero(four_floats);
  for (int first = 0; first < format.block; first += format.group) {
    Floats magnitudes = hn::Zero(df), values = magnitudes;
    for (int i = first; i < first + format.group; i += kLanes) {
      magnitudes = hn::Add(magnitudes, hn::Abs(hn::LoadU(df, x + i)));
      values = hn::Add(values, hn::LoadU(df, x + i));
    }
    auto sums = group_sums(format, magnitudes);
    if (format.bias == 0)
      sums = hn::Mul(hn::Add(sums, hn::Abs(group_sums(format, values))), hn::Set(four_floats, 0.5F));
    heaviest = hn::Max(heaviest, sums);
  }
  return hn::ReduceMax(four_floats, heaviest);
}

HWY_INLINE float heaviest_pair(const float* x, int count) {
  Floats heaviest = hn::Zero(df);
  for (int i = 0; i < count; i += kLanes) {
    const Floats values = hn::LoadU(df, x + i);
    heaviest = hn::Max(heaviest, hn::Abs(hn::Add(values, hn::Reverse2(df, values))));
  }
  return hn::ReduceMax(df, heaviest);
}

// The integer that a block's largest magnitude becomes. It is below 127 only where many others are nearly as large, so
// the rounding error stays small beside the block as a whole.
HWY_INLINE float limit_of(const InputFormat& format, const float* x, float largest) {
  // With 16-bit values, this is as many bits as a group's sum has room for.
  float limit = format.value_bytes == 2 ? 1023 : 127;
  const auto keep_in_16_bits = [&](float sum, int terms, int weight) HEARTH_LAMBDA {
    const int room = INT16_MAX / weight - terms / 2;  // each term may be rounded up by a half
    if (sum * limit > static_cast<float>(room) * largest)
      limit = std::floor(static_cast<float>(room) * (largest / sum));
  };
  if (format.reach != 0) keep_in_16_bits(heaviest_sum(format, x), format.terms(), format.reach);
  // A pair's products with biased codes saturate, where a longer sum wraps.
  if (format.pairs && format.bias == 128) keep_in_16_bits(heaviest_pair(x, format.block), 2, UINT8_MAX);
  return limit;
}

// Rounds a block to integers, and returns their scale.
HWY_INLINE float round_block(const InputFormat& format, const float* x, int count, int16_t* out) {
  Floats left = hn::Zero(df);
  Floats right = left;
  for (int i = 0; i < count; i += kPanel) {
    left = hn::Max(left, hn::Abs(hn::LoadU(df, x + i)));
    right = hn::Max(right, hn::Abs(hn::LoadU(df, x + i + kLanes)));
  }
  const float largest = hn::ReduceMax(df, hn::Max(left, right));
  const float limit = limit_of(format, x, largest);
  const Floats factor = hn::Set(df, largest > 1e-30F ? limit / largest : 0);
  const auto rounded = [&](int i) HEARTH_LAMBDA {
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    return hn::BitCast(di16, hn::MulAdd(hn::LoadU(df, x + i), factor, hn::Set(df, 0x1.8p23F)));
  };
  for (int i = 0; i < count; i += kPanel)
    hn::Store(hn::ConcatEven(di16, rounded(i + kLanes), rounded(i)), di16, out + i);
  return largest * (1 / limit);
}

// Swaps the middle two of each four: the order of a word's even and odd bytes.
template <class Shorts>
HWY_INLINE Shorts regroup(Shorts values) {
  const hn::Repartition<uint8_t, hn::DFromV<Shorts>> bytes;
  const auto places = hn::Dup128VecFromValues(bytes, 0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15);
  return hn::BitCast(hn::DFromV<Shorts>(), hn::TableLookupBytes(hn::BitCast(bytes, values), places));
}

// A word for each group of a slab, with two 16-bit sums: of the first two values of each four, and of the others.
HWY_INLINE void sum_groups(const int16_t* values, int group, int32_t* words) {
  const hn::CappedTag<int32_t, 8> d;
  const hn::Repartition<int16_t, decltype(d)> shorts;
  const int lanes = hn::Lanes(d);
  const hn::Full128<int16_t> eight;
  const auto sixteen = [&](int first) HEARTH_LAMBDA {
    return hn::Add(hn::Load(eight, values + first), hn::Load(eight, values + first + 8));
  };
  int count = 0;  // of words: four for each group at first
  for (int first = 0; first < kSlab; first += group, count += 4) {
    const auto sums = group == 16 ? sixteen(first) : hn::Add(sixteen(first), sixteen(first + 16));
    hn::Store(hn::BitCast(hn::Full128<int32_t>(), regroup(sums)), hn::Full128<int32_t>(), words + count);
  }
  for (; count * group > kSlab; count /= 2) {
    for (int i = 0; i < count / 2; i += lanes) {
      const auto low = hn::Load(d, words + 2 * i);
      const auto high = hn::Load(d, words + 2 * i + lanes);
      const auto sum =
          hn::Add(hn::BitCast(shorts, hn::ConcatEven(d, high, low)), hn::BitCast(shorts, hn::ConcatOdd(d, high, low)));
      hn::Store(hn::BitCast(d, sum), d, words + i);
    }
  }
}

HWY_INLINE void write_starts_and_sums(const InputFormat& format, const int16_t* values, uint8_t* record) {
  const hn::CappedTag<int32_t, 8> d;
  const hn::Repartition<int16_t, decltype(d)> shorts;
  const hn::Rebind<float, decltype(d)> floats;
  const hn::Rebind<int16_t, decltype(d)> narrow;
  alignas(64) int32_t words[kSlab / 4];
  sum_groups(values, format.group, words);
  for (int i = 0; i * format.group < kSlab; i += hn::Lanes(d)) {
    const auto pairs = hn::BitCast(shorts, hn::Load(d, words + i));
    if (format.bias != 0) {
      const auto factor = hn::Set(shorts, static_cast<int16_t>(-format.bias));
      const auto starts =
          format.pairs ? hn::BitCast(d, hn::Mul(pairs, factor)) : hn::WidenMulPairwiseAdd(d, pairs, factor);
      hn::StoreU(starts, d, reinterpret_cast<int32_t*>(record + format.starts_at()) + i);
    }
    if (!format.sums) continue;
    const auto totals = hn::WidenMulPairwiseAdd(d, pairs, hn::Set(shorts, 1));
    if (format.block == kSlab) {
      hn::StoreU(hn::DemoteTo(narrow, totals), narrow, reinterpret_cast<int16_t*>(record + format.sums_at()) + i);
    } else {
      const auto scales = hn::LoadU(floats, reinterpret_cast<const float*>(record + format.scales_at()) + i);
      hn::StoreU(hn::Mul(hn::ConvertTo(floats, totals), scales), floats,
                 reinterpret_cast<float*>(record + format.sums_at()) + i);
    }
  }
}

HWY_INLINE void write_record(const InputFormat& format, const float* x, int columns, uint8_t* record) {
  alignas(64) int16_t values[kSlab];
  auto* scales = reinterpret_cast<float*>(record + format.scales_at());
  if (format.block == kSlab) {
    scales[0] = round_block(format, x, kSlab, values);
  } else {
    for (int i = 0; i < columns; i += 32) scales[i / 32] = round_block(format, x + i, 32, values + i);
    std::fill(values + columns, values + kSlab, 0);
  }
  if (format.value_bytes == 2) {
    for (int i = 0; i < kSlab; i += kPanel)
      hn::StoreU(hn::BitCast(du8, regroup(hn::Load(di16, values + i))), du8, record + 2 * i);
  } else {
    for (int i = 0; i < kSlab; i += 2 * kPanel) {
      const auto bytes = hn::OrderedDemote2To(di8, hn::Load(di16, values + i), hn::Load(di16, values + i + kPanel));
      hn::StoreU(hn::BitCast(du8, bytes), du8, record + i);
    }
  }
  if (format.bias != 0 || format.sums) write_starts_and_sums(format, values, record);
}

void write_records(const InputFormat& given, const float* x, int columns, uint8_t* record, size_t slab_stride) {
  const InputFormat format = given;
  const auto claim = [&](const uint8_t* lines) HEARTH_LAMBDA {
    for (int line = 0; line < format.bytes(); line += 64) prefetch_to_write(lines + line);
  };
  claim(record);
  for (; columns > 0; columns -= kSlab, x += kSlab, record += slab_stride) {
    if (columns > kSlab) claim(record + slab_stride);
    for (int i = 0; i < kSlab; i += 16) hwy::Prefetch(x + kSlab + i);
    if (format.value_bytes == sizeof(float)) {
      memcpy(record, x, std::min(columns, kSlab) * sizeof(float));
    } else {
      write_record(format, x, std::min(columns, kSlab), record);
    }
  }
}

}  // namespace

void add_inputs(Kernels& kernels) { kernels.write_records = write_records; }

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
