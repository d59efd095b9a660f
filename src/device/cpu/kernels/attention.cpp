// Rotation, the cache, and attention over one segment. Keys and values are kept as F16 panels.

#include "device/cpu/kernels/attention.h"

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

using Half = hwy::float16_t;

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

// Never infinite, so that a masked key adds an exact zero.
HWY_INLINE void store_halves(const float* from, uint16_t* to) {
  const hn::Rebind<Half, decltype(df)> halves;
  const Floats bounded = hn::Clamp(hn::LoadU(df, from), hn::Set(df, -65504), hn::Set(df, 65504));
  const hn::RebindToUnsigned<decltype(halves)> bits;
  hn::StoreU(hn::BitCast(bits, hn::DemoteTo(halves, bounded)), bits, to);
}

void append(const float* key, const float* value, int head_size, int slot, uint16_t* page) {
  uint16_t* keys = page + slot / kPanel * head_size * kPanel + slot % kPanel;
  uint16_t* values = page + kPageTokens * head_size + slot * kPanel;
  for (int first = 0; first < head_size; first += kLanes) {
    store_halves(value + first, values + first / kPanel * kPageTokens * kPanel + first % kPanel);
    uint16_t halves[kLanes];
    store_halves(key + first, halves);
    HEARTH_UNROLL
    for (int i = 0; i < kLanes; ++i) keys[(first + i) * kPanel] = halves[i];
  }
}

// Turns the scores of the panels over `all` into weights, which are zero outside `own`.
HWY_INLINE void weigh(float* scores, KeyRange all, KeyRange own, float* largest_and_sum) {
  constexpr float kMasked = std::numeric_limits<float>::lowest();
  const int start = all.first / kPanel * kPanel;
  const int stop = round_up(all.end, kPanel);
  std::fill(scores + start, scores + std::clamp(own.first, start, stop), kMasked);
  std::fill(scores + std::clamp(own.end, start, stop), scores + stop, kMasked);

  Floats left = hn::Set(df, kMasked / 2);
  Floats right = left;
  for (int key = start; key < stop; key += kPanel) {
    left = hn::Max(left, hn::Load(df, scores + key));
    right = hn::Max(right, hn::Load(df, scores + key + kLanes));
  }
  const Floats largest = hn::MaxOfLanes(df, hn::Max(left, right));
  Floats sum = hn::Zero(df);
  for (int key = start; key < stop; key += kLanes) {
    const Floats weights = exponential(df, hn::Sub(hn::Load(df, scores + key), largest));
    hn::Store(weights, df, scores + key);
    sum = hn::Add(sum, weights);
  }
  largest_and_sum[0] = hn::GetLane(largest);
  largest_and_sum[1] = hn::ReduceSum(df, sum);
}

template <int Queries>
HWY_NOINLINE void attend_tile(const Segment& segment, int first_query) {
  const int size = segment.head_size;
  const int stride = partial_floats(size);
  const KeyRange* visible = segment.visible + first_query;
  float* partials = segment.partials + first_query * stride;
  KeyRange all{kSegmentKeys, 0};
  for (int q = 0; q < Queries; ++q) {
    partials[q * stride + size + 1] = 0;
    if (visible[q].first < visible[q].end)
      all = {std::min(all.first, visible[q].first), std::max(all.end, visible[q].end)};
  }
  if (all.end == 0) return;

  const auto page_of = [&](int key) { return reinterpret_cast<const Half*>(segment.pages[key / kPageTokens]); };
  alignas(64) float scores[Queries][kSegmentKeys + 16];
  Floats sums[Queries][2];
  const auto clear = [&](int q, int half) HEARTH_LAMBDA { sums[q][half] = hn::Zero(df); };
  for (int key = all.first / kPanel * kPanel; key < all.end; key += kPanel) {
    for_each_sum<Queries>(clear);
    multiply_floats(page_of(key) + key % kPageTokens * size, size, segment.query + first_query * size, size, sums);
    for_each_sum<Queries>([&](int q, int half)
                              HEARTH_LAMBDA { hn::Store(sums[q][half], df, &scores[q][key + half * kLanes]); });
  }
  for (int q = 0; q < Queries; ++q) weigh(scores[q], all, visible[q], partials + q * stride + size);

  for (int key = all.first, end = 0; key < all.end; key = end) {
    end = std::min(all.end, round_up(key + 1, kPageTokens));
    const Half* values = page_of(key) + kPageTokens * size + key % kPageTokens * kPanel;
    for (int column = 0; column < size; column += kPanel) {
      const auto place = [&](int q, int half) HEARTH_LAMBDA { return partials + q * stride + column + half * kLanes; };
      for_each_sum<Queries>([&](int q, int half) HEARTH_LAMBDA {
        sums[q][half] = key == all.first ? hn::Zero(df) : hn::LoadU(df, place(q, half));
      });
      multiply_floats(values + column * kPageTokens, end - key, &scores[0][key], kSegmentKeys + 16, sums);
      for_each_sum<Queries>([&](int q, int half) HEARTH_LAMBDA { hn::StoreU(sums[q][half], df, place(q, half)); });
    }
  }
}

template <int Queries = kTileTokens>
void attend_from(const Segment& segment, int query) {
  for (; query + Queries <= segment.queries; query += Queries) attend_tile<Queries>(segment, query);
  if constexpr (Queries > 1) attend_from<Queries / 2>(segment, query);
}

void attend(const Segment& segment) { attend_from(segment, 0); }

void merge(const float* partial, int head_size, float* total) {
  if (partial[head_size + 1] == 0) return;
  const float gain = partial[head_size] - total[head_size];
  const float fading = std::abs(gain) < 80 ? std::exp(-std::abs(gain)) : 0;
  const float old_share = gain > 0 ? fading : 1;
  const float new_share = gain > 0 ? 1 : fading;
  for_each_vector(head_size, [&](auto at) HEARTH_LAMBDA {
    const Floats kept = hn::Mul(at.load(total), hn::Set(df, old_share));
    at.store(hn::MulAdd(at.load(partial), hn::Set(df, new_share), kept), total);
  });
  total[head_size] = std::max(total[head_size], partial[head_size]);
  total[head_size + 1] = total[head_size + 1] * old_share + partial[head_size + 1] * new_share;
}

}  // namespace

void add_attention(Kernels& kernels) {
  static constexpr AttentionKernels kTable{rotate, append, attend, merge};
  kernels.attention = &kTable;
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
