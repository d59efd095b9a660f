// Compiled once for each instruction set; see hwy/foreach_target.h.
#if defined(HEARTH_DEVICE_CPU_ATTENTION_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef HEARTH_DEVICE_CPU_ATTENTION_PRODUCTS_INL_H
#undef HEARTH_DEVICE_CPU_ATTENTION_PRODUCTS_INL_H
#else
#define HEARTH_DEVICE_CPU_ATTENTION_PRODUCTS_INL_H
#endif

#include "device/cpu/kernels/attention.h"
#include "device/cpu/kernels/dot-inl.h"

// The inner loops of attention, for a tile of queries. Stored floats meet floats, and levels meet 16-bit integers.
HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {

using Half = hwy::float16_t;

constexpr int kTileQueries = HWY_TARGET == HWY_SSE2 ? 2 : HWY_TARGET == HWY_AVX2 ? 5 : 8;  // 6 spill on AVX2
constexpr int kRowTileQueries = HWY_TARGET == HWY_SSE2 ? 2 : HWY_TARGET == HWY_AVX2 ? 4 : 8;
constexpr int kLine = 64;

// What is read next, as two streams. A product asks for `step` bytes of each with every two cache lines that it uses.
struct Ahead {
  const uint8_t* next = nullptr;
  size_t second = 0;  // the other stream's distance
  size_t step = 0;

  template <int Bytes>
  HWY_INLINE void advance() {
    HEARTH_UNROLL
    for (int used = 0; used < Bytes; used += 2 * kLine) {
      __builtin_prefetch(next, 0, 2);
      __builtin_prefetch(next + second, 0, 2);
      next += Bytes < 2 * kLine ? (step * Bytes + 2 * kLine - 1) / (2 * kLine) : step;
    }
  }
};

// out[query][column] += the sum over k of x[query][k] * numbers[k][column]. Strides count elements.
struct Strip {
  const void* numbers = nullptr;
  int k_stride = 0;
  int panel_stride = 0;
  int panels = 0;
  int count = 0;            // of k, a multiple of 8
  const void* x = nullptr;  // [queries][kQueryStride]
  float* out = nullptr;
  int out_stride = 0;
  // What an integer sum is multiplied by: one for each query, and perhaps one for each column.
  const float* steps = nullptr;
  const Half* scales = nullptr;
};

template <class Element, int Height>
void multiply_strip(const Strip& strip, Ahead& shared_ahead) {
  constexpr int kUnrolled = 8;
  Ahead ahead = shared_ahead;
  const ptrdiff_t k_stride = strip.k_stride, out_stride = strip.out_stride;
  for (int panel = 0; panel < strip.panels; ++panel) {
    const Element* numbers = static_cast<const Element*>(strip.numbers) + panel * strip.panel_stride;
    float* out = strip.out + panel * kPanel;
    const auto place = [&](int q, int half) HEARTH_LAMBDA { return out + q * out_stride + half * kLanes; };
    if constexpr (hwy::IsSame<Element, int8_t>()) {
      const hn::Rebind<int8_t, decltype(di16)> bytes;
      Words sums[Height][2];
      for_each_sum<Height>([&](int q, int half) HEARTH_LAMBDA { sums[q][half] = hn::Zero(di32); });
      const auto* x = static_cast<const int16_t*>(strip.x);
      for (const int16_t* end = x + strip.count; x < end; x += kUnrolled) {
        ahead.advance<kUnrolled * kPanel>();
        HEARTH_UNROLL
        for (int k = 0; k < kUnrolled; k += 2, numbers += 2 * k_stride) {
          const Words left = hn::BitCast(di32, hn::PromoteTo(di16, hn::LoadU(bytes, numbers)));
          const Words right = hn::BitCast(di32, hn::PromoteTo(di16, hn::LoadU(bytes, numbers + kPanel)));
          HEARTH_UNROLL
          for (int q = 0; q < Height; ++q) {
            const Words pair = broadcast_word(reinterpret_cast<const uint8_t*>(x + q * kQueryStride + k));
            sums[q][0] = accumulate_shorts<kOwnDot>(sums[q][0], left, pair);
            sums[q][1] = accumulate_shorts<kOwnDot>(sums[q][1], right, pair);
          }
        }
      }
      Floats scales[2] = {hn::Set(df, 1), hn::Set(df, 1)};
      if (strip.scales != nullptr) {
        scales[0] = load_floats(strip.scales + panel * kPanel);
        scales[1] = load_floats(strip.scales + panel * kPanel + kLanes);
      }
      const float* steps = strip.steps;
      for_each_sum<Height>([&](int q, int half) HEARTH_LAMBDA {
        const Floats factor = hn::Mul(scales[half], hn::Set(df, steps[q]));
        hn::StoreU(hn::MulAdd(hn::ConvertTo(df, sums[q][half]), factor, hn::LoadU(df, place(q, half))), df,
                   place(q, half));
      });
    } else {
      Floats sums[Height][2];
      for_each_sum<Height>([&](int q, int half) HEARTH_LAMBDA { sums[q][half] = hn::LoadU(df, place(q, half)); });
      const auto* x = static_cast<const float*>(strip.x);
      for (const float* end = x + strip.count; x < end; x += kUnrolled) {
        ahead.advance<kUnrolled * kPanel * sizeof(Element)>();
        HEARTH_UNROLL
        for (int k = 0; k < kUnrolled; ++k, numbers += k_stride) {
          const Floats left = load_floats(numbers);
          const Floats right = load_floats(numbers + kLanes);
          HEARTH_UNROLL
          for (int q = 0; q < Height; ++q) {
            const Floats factor = hn::Set(df, x[q * kQueryStride + k]);
            sums[q][0] = hn::MulAdd(left, factor, sums[q][0]);
            sums[q][1] = hn::MulAdd(right, factor, sums[q][1]);
          }
        }
      }
      for_each_sum<Height>([&](int q, int half) HEARTH_LAMBDA { hn::StoreU(sums[q][half], df, place(q, half)); });
    }
  }
  shared_ahead = ahead;
}

// Adds to the scores from a part that is laid out as values. Lanes are channels, so each score ends in a sum of lanes.
struct RowStrip {
  const CachePart* part = nullptr;
  const void* numbers = nullptr;
  const Half* scales = nullptr;
  KeyRange keys;            // even
  const void* x = nullptr;  // [queries][kQueryStride]
  const float* steps = nullptr;
  float* scores = nullptr;
};

template <class Element, int Height>
void multiply_rows(const RowStrip& strip, Ahead& shared_ahead) {
  constexpr bool kLevels = hwy::IsSame<Element, int8_t>();
  Ahead ahead = shared_ahead;
  const int width = strip.part->width, span = strip.part->span, group = strip.part->code.group;
  for (int key = strip.keys.first; key < strip.keys.end; key += 2) {
    Floats totals[Height][2];
    for_each_sum<Height>([&](int q, int which) HEARTH_LAMBDA { totals[q][which] = hn::Zero(df); });
    [[maybe_unused]] const Half* scales = strip.scales + key;
    for (int block = 0; block < width; block += span) {
      const Element* numbers = static_cast<const Element*>(strip.numbers) + block * kPageTokens + key * span;
      if constexpr (kLevels) {
        const int16_t* x = static_cast<const int16_t*>(strip.x) + block;
        for (int first = 0; first < span; first += group, scales += kPageTokens) {
          Words sums[Height][2];
          for_each_sum<Height>([&](int q, int which) HEARTH_LAMBDA { sums[q][which] = hn::Zero(di32); });
          for (int i = first; i < first + group; i += kPanel) {
            ahead.advance<2 * kPanel>();
            const auto both = hn::BitCast(di16, hn::LoadU(di8, numbers + 2 * i));
            const Words even = hn::BitCast(di32, hn::ShiftRight<8>(hn::ShiftLeft<8>(both)));
            const Words odd = hn::BitCast(di32, hn::ShiftRight<8>(both));
            HEARTH_UNROLL
            for (int q = 0; q < Height; ++q) {
              const Words query = hn::BitCast(di32, hn::LoadU(di16, x + q * kQueryStride + i));
              sums[q][0] = accumulate_shorts<kOwnDot>(sums[q][0], even, query);
              sums[q][1] = accumulate_shorts<kOwnDot>(sums[q][1], odd, query);
            }
          }
          const Floats pair = hn::PromoteTo(df, hn::LoadN(hn::Rebind<Half, decltype(df)>(), scales, 2));
          const Floats factors[2] = {hn::BroadcastLane<0>(pair), hn::BroadcastLane<1>(pair)};
          for_each_sum<Height>([&](int q, int which) HEARTH_LAMBDA {
            totals[q][which] = hn::MulAdd(hn::ConvertTo(df, sums[q][which]), factors[which], totals[q][which]);
          });
        }
      } else {
        const float* x = static_cast<const float*>(strip.x) + block;
        for (int i = 0; i < span; i += kLanes) {
          ahead.advance<kPanel * sizeof(Element)>();
          const Floats even = load_floats(numbers + i);
          const Floats odd = load_floats(numbers + span + i);
          HEARTH_UNROLL
          for (int q = 0; q < Height; ++q) {
            const Floats query = hn::LoadU(df, x + q * kQueryStride + i);
            totals[q][0] = hn::MulAdd(even, query, totals[q][0]);
            totals[q][1] = hn::MulAdd(odd, query, totals[q][1]);
          }
        }
      }
    }
    for_each_sum<Height>([&](int q, int which) HEARTH_LAMBDA {
      strip.scores[q * kQueryStride + key + which] +=
          hn::ReduceSum(df, totals[q][which]) * (kLevels ? strip.steps[q] : 1);
    });
  }
  shared_ahead = ahead;
}

template <int Bits>
void unpack_bits(const CacheCode& code, const uint8_t* packed, int count, int8_t* levels) {
  constexpr int kLow = Bits & ~1;
  const auto lower = hn::LoadDup128(di8, code.levels);
  const auto upper = hn::LoadDup128(di8, code.levels + 16);
  for (const int8_t* end = levels + count; levels < end; levels += 8 * kPackedRun, packed += Bits * kPackedRun) {
    for (int i = 0; i < kPackedRun; i += 4 * kLanes) {
      [[maybe_unused]] const auto tops =
          hn::LoadU(du16, reinterpret_cast<const uint16_t*>(packed + (Bits - 1) * kPackedRun + i));
      HEARTH_UNROLL
      for (int run = 0; run < 8; ++run) {
        const auto bytes = hn::LoadU(du16, reinterpret_cast<const uint16_t*>(packed + run * kLow / 8 * kPackedRun + i));
        auto codes = hn::And(hn::ShiftRightSame(bytes, run * kLow % 8), hn::Set(du16, 0x101 * ((1 << kLow) - 1)));
        if constexpr (Bits == 3) {
          const auto top = run < 2 ? hn::ShiftLeftSame(tops, 2 - run) : hn::ShiftRightSame(tops, run - 2);
          codes = hn::OrAnd(codes, top, hn::Set(du16, 0x404));
        }
        auto found = hn::TableLookupBytes(lower, hn::BitCast(di8, codes));
        if constexpr (Bits == 5) {
          const auto top = hn::BitCast(di8, hn::ShiftLeftSame(tops, 7 - run));
          found = hn::IfNegativeThenElse(top, hn::TableLookupBytes(upper, hn::BitCast(di8, codes)), found);
        }
        hn::StoreU(found, di8, levels + run * kPackedRun + i);
      }
    }
  }
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
