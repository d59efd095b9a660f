// From a row of floats to the records that products read.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/inputs.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

// Rounds a block to integers of at most `limit`, and returns their scale.
HWY_INLINE float round_block(const float* x, int count, float limit, int16_t* out) {
  Floats left = hn::Zero(df);
  Floats right = left;
  for (int i = 0; i < count; i += kPanel) {
    left = hn::Max(left, hn::Abs(hn::LoadU(df, x + i)));
    right = hn::Max(right, hn::Abs(hn::LoadU(df, x + i + kLanes)));
  }
  const float largest = hn::ReduceMax(df, hn::Max(left, right));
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
HWY_INLINE Words regroup(const int16_t* values) {
  const auto places = hn::Dup128VecFromValues(du8, 0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15);
  return hn::BitCast(di32, hn::TableLookupBytes(hn::BitCast(du8, hn::Load(di16, values)), places));
}

// Sums of a slab's values over runs. Each word has two 16-bit sums: of the first two of each four, and of the others.
class RunSums {
 public:
  HWY_INLINE explicit RunSums(const int16_t* values) {
    for (int i = 0; i < kSlab / 2; i += kLanes) hn::Store(regroup(values + 2 * i), di32, words_ + i);
  }

  // Runs only get longer.
  HWY_INLINE const int32_t* over(int run) {
    const hn::CappedTag<int32_t, 8> d;
    const hn::Repartition<int16_t, decltype(d)> shorts;
    const int lanes = hn::Lanes(d);
    for (; count_ * run > kSlab; count_ /= 2) {
      for (int i = 0; i < count_ / 2; i += lanes) {
        const auto low = hn::Load(d, words_ + 2 * i);
        const auto high = hn::Load(d, words_ + 2 * i + lanes);
        const auto sum = hn::Add(hn::BitCast(shorts, hn::ConcatEven(d, high, low)),
                                 hn::BitCast(shorts, hn::ConcatOdd(d, high, low)));
        hn::Store(hn::BitCast(d, sum), d, words_ + i);
      }
    }
    return words_;
  }

 private:
  alignas(64) int32_t words_[kSlab / 2];
  int count_ = kSlab / 2;
};

HWY_INLINE void write_starts_and_sums(const InputFormat& format, const int16_t* values, uint8_t* record) {
  const hn::CappedTag<int32_t, 8> d;
  const hn::Repartition<int16_t, decltype(d)> shorts;
  const hn::Rebind<float, decltype(d)> floats;
  const hn::Rebind<int16_t, decltype(d)> narrow;
  const int lanes = hn::Lanes(d);
  RunSums sums(values);
  const int32_t* words = sums.over(format.run != 0 ? format.run : format.sum_group);
  const auto pairs = [&](int i) HEARTH_LAMBDA { return hn::BitCast(shorts, hn::Load(d, words + i)); };

  for (int i = 0; format.run != 0 && i * format.run < kSlab; i += lanes) {
    const auto factor = hn::Set(shorts, static_cast<int16_t>(-format.bias));
    const auto starts = kNarrowDot == Dot::pairs && format.value_bytes == 1
                            ? hn::BitCast(d, hn::Mul(pairs(i), factor))
                            : hn::WidenMulPairwiseAdd(d, pairs(i), factor);
    hn::StoreU(starts, d, reinterpret_cast<int32_t*>(record + format.starts_at()) + i);
  }
  if (format.sum_group == 0) return;
  words = sums.over(format.sum_group);
  for (int i = 0; i * format.sum_group < kSlab; i += lanes) {
    const auto totals = hn::WidenMulPairwiseAdd(d, pairs(i), hn::Set(shorts, 1));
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
  // With 16-bit values, this is as many bits as a block's sum has room for.
  const float limit = format.value_bytes == 2 ? 1023 : 127;
  alignas(64) int16_t values[kSlab];
  auto* scales = reinterpret_cast<float*>(record + format.scales_at());
  if (format.block == kSlab) {
    scales[0] = round_block(x, kSlab, limit, values);
  } else {
    for (int i = 0; i < columns; i += 32) scales[i / 32] = round_block(x + i, 32, limit, values + i);
    std::fill(values + columns, values + kSlab, 0);
  }
  if (format.value_bytes == 2) {
    for (int i = 0; i < kSlab; i += kPanel) hn::StoreU(hn::BitCast(du8, regroup(values + i)), du8, record + 2 * i);
  } else {
    for (int i = 0; i < kSlab; i += 2 * kPanel) {
      const auto bytes = hn::OrderedDemote2To(di8, hn::Load(di16, values + i), hn::Load(di16, values + i + kPanel));
      hn::StoreU(hn::BitCast(du8, bytes), du8, record + i);
    }
  }
  if (format.run != 0 || format.sum_group != 0) write_starts_and_sums(format, values, record);
}

void write_records(const InputFormat& given, const float* x, int columns, uint8_t* record, size_t slab_stride) {
  const InputFormat format = given;
  for (; columns > 0; columns -= kSlab, x += kSlab, record += slab_stride) {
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
