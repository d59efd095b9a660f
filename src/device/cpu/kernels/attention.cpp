// Attention over one segment. Each page is read once, and meets every query while it is in the L1 cache.

#include "device/cpu/kernels/attention.h"

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "device/cpu/kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "device/cpu/kernels/attention_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {

void add_cache_rows(AttentionKernels& kernels);

namespace {

struct Products {
  std::array<void (*)(const Strip&, Ahead&), kTileQueries> strip;  // by height, from 1
  void (*tile_of_rows)(const RowStrip&, Ahead&);
  void (*one_of_rows)(const RowStrip&, Ahead&);
  int element_bytes;
};

template <class Element, int... Index>
constexpr Products products_with(std::integer_sequence<int, Index...> /*heights*/) {
  return {{multiply_strip<Element, Index + 1>...},
          multiply_rows<Element, kRowTileQueries>,
          multiply_rows<Element, 1>,
          sizeof(Element)};
}

template <class Element>
constexpr Products kProducts = products_with<Element>(std::make_integer_sequence<int, kTileQueries>());

const Products& products_for(CacheType type) {
  if (type == CacheType::f16) return kProducts<Half>;
  if (type == CacheType::bf16) return kProducts<hwy::bfloat16_t>;
  return type == CacheType::f32 ? kProducts<float> : kProducts<int8_t>;
}

// No sum of 128 such numbers times levels overflows.
template <class Load>
HWY_INLINE float round_to_shorts(int count, int16_t* out, const Load& load) {
  constexpr float kLargest = 32767;
  Floats peaks[2] = {hn::Set(df, 1e-30F), hn::Zero(df)};
  for (int i = 0; i < count; i += kPanel) {
    peaks[0] = hn::Max(peaks[0], hn::Abs(load(i)));
    peaks[1] = hn::Max(peaks[1], hn::Abs(load(i + kLanes)));
  }
  const float peak = hn::ReduceMax(df, hn::Max(peaks[0], peaks[1]));
  const Floats factor = hn::Set(df, kLargest / peak);
  for (int i = 0; i < count; i += kPanel) {
    const Words first = hn::NearestInt(hn::Mul(load(i), factor));
    hn::StoreU(hn::OrderedDemote2To(di16, first, hn::NearestInt(hn::Mul(load(i + kLanes), factor))), di16, out + i);
  }
  return peak * (1 / kLargest);
}

float to_shorts(const float* x, int count, int16_t* out) {
  return round_to_shorts(count, out, [&](int i) HEARTH_LAMBDA { return hn::LoadU(df, x + i); });
}

template <class T>
HWY_INLINE float dot(const float* x, const T* y, int count) {
  Floats left = hn::Zero(df), right = left;
  for (int i = 0; i < count; i += kPanel) {
    left = hn::MulAdd(hn::LoadU(df, x + i), load_floats(y + i), left);
    right = hn::MulAdd(hn::LoadU(df, x + i + kLanes), load_floats(y + i + kLanes), right);
  }
  return hn::ReduceSum(df, hn::Add(left, right));
}

template <class T>
HWY_INLINE void add_multiple(float factor, const T* x, int count, float* sums) {
  for (int i = 0; i < count; i += kLanes) {
    hn::StoreU(hn::MulAdd(load_floats(x + i), hn::Set(df, factor), hn::LoadU(df, sums + i)), df, sums + i);
  }
}

// Turns scores into weights, which are zero in `all` outside `own`.
HWY_INLINE void weigh(float* scores, KeyRange all, KeyRange own, float* largest_and_sum) {
  constexpr float kMasked = std::numeric_limits<float>::lowest();
  if (own.first >= own.end) own = {all.first, all.first};
  const int start = own.first / kPanel * kPanel;
  const int stop = round_up(own.end, kPanel);
  std::fill(scores + all.first, scores + start, 0.0F);
  std::fill(scores + start, scores + own.first, kMasked);
  std::fill(scores + own.end, scores + stop, kMasked);
  std::fill(scores + stop, scores + all.end, 0.0F);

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

class SegmentRun {
 public:
  explicit SegmentRun(const Segment& segment)
      : segment_(segment),
        key_(segment.layout->parts[kKeyPart]),
        shared_(segment.layout->parts[kSharedPart]),
        value_(segment.layout->parts[kValuePart]),
        queries_(segment.queries.count),
        size_(segment.layout->head_size),
        stride_(partial_floats(size_)),
        tiles_(ceil_div(queries_, kTileQueries)) {}

  void run() {
    const int first = segment_.visible[0].first / kPageTokens;
    const int end = ceil_div(segment_.visible[queries_ - 1].end, kPageTokens);
    const auto& pages = segment_.pages;
    for (int page = first; page < end; ++page) {
      // The shared part is in the cache when the values' turn comes.
      page + 1 < end ? look_ahead(pages[page + 1], key_, shared_) : look_ahead(pages[first], value_, value_);
      start_scores(page);
      score_keys(page);
      if (shared_.width != 0) score_shared(page);
    }
    for (int q = 0; q < queries_; ++q) {
      std::fill_n(partial(q), size_, 0.0F);
      weigh(scores(q, 0), {first * kPageTokens, end * kPageTokens}, segment_.visible[q], partial(q) + size_);
    }
    for (int page = first; page < end; ++page) {
      page + 1 < end ? look_ahead(pages[page + 1], value_, value_) : look_ahead(pages[end], key_, shared_);
      if (shared_.width != 0) add_values(shared_, page);
      add_values(value_, page);
    }
    if (shared_.centred()) add_shared_centre(first);
  }

 private:
  float* scores(int query, int page) const { return segment_.scores + query * kQueryStride + page * kPageTokens; }
  float* partial(int query) const { return segment_.partials + query * stride_; }
  const Half* halves(int page, int offset) const {
    return reinterpret_cast<const Half*>(segment_.pages[page] + offset);
  }

  // Spreads the requests for these parts over the products of the present page.
  void look_ahead(const uint8_t* page, const CachePart& first, const CachePart& last) {
    if (page == nullptr) {
      ahead_ = {reinterpret_cast<const uint8_t*>(segment_.scores)};
      return;
    }
    const int lines = tiles_ * size_ * products_for(first.type).element_bytes * kPageTokens / kLine;
    const size_t bytes = last.end - first.codes_at;
    ahead_ = {page + first.codes_at, bytes / 2, ceil_div<size_t>(bytes, lines)};
  }

  // The keys of a page that some of these queries see, widened to whole panels.
  KeyRange keys_of(int page, int query, int count) const {
    const auto inside = [&](int key) { return std::clamp(key - page * kPageTokens, 0, kPageTokens); };
    return {inside(segment_.visible[query].first) / kPanel * kPanel,
            round_up(inside(segment_.visible[query + count - 1].end), kPanel)};
  }

  // Calls body(first query, height, keys) for tiles of even heights.
  template <class Body>
  HWY_INLINE void for_each_tile(int page, const Body& body) const {
    const int least = queries_ / tiles_, taller = queries_ % tiles_;
    for (int tile = 0, query = 0; tile < tiles_; ++tile) {
      const int height = least + (tile < taller ? 1 : 0);
      if (const KeyRange keys = keys_of(page, query, height); keys.first < keys.end) body(query, height, keys);
      query += height;
    }
  }

  // A part's floats, or its levels.
  const uint8_t* numbers_of(const CachePart& part, int page) const {
    const uint8_t* codes = segment_.pages[page] + part.codes_at;
    if (part.code.bits >= 8) return codes;
    constexpr std::array kUnpackers{unpack_bits<2>, unpack_bits<3>, unpack_bits<4>, unpack_bits<5>};
    kUnpackers[part.code.bits - 2](part.code, codes, part.width * kPageTokens, segment_.unpacked);
    return reinterpret_cast<const uint8_t*>(segment_.unpacked);
  }

  const void* query_for(const CachePart& part, int query, int column) const {
    const int index = query * kQueryStride + part.first + column;
    if (part.code.quantised()) return segment_.queries.shorts + index;
    return segment_.queries.floats + index;
  }

  void start_scores(int page) const {
    for (int q = 0; q < queries_; ++q) {
      float usual = 0, at_zero = 0;
      const bool has_first = page == 0 && segment_.first_centre != nullptr;
      for (const CachePart* part : {&key_, &shared_}) {
        if (!part->centred()) continue;
        const float* query = segment_.queries.floats + q * kQueryStride + part->first;
        usual += dot(query, halves(page, part->centre_at), part->width);
        if (has_first) at_zero += dot(query, segment_.first_centre + part->first, part->width);
      }
      float* out = scores(q, page);
      for (int key = 0; key < kPageTokens; key += kLanes) hn::Store(hn::Set(df, usual), df, out + key);
      if (has_first) out[0] = at_zero;
    }
  }

  void score_keys(int page) {
    const Products& products = products_for(key_.type);
    const uint8_t* numbers = numbers_of(key_, page);
    const int span = key_.span, group = key_.code.quantised() ? key_.code.group : span;
    const Half* scales = halves(page, key_.scales_at);
    for (int column = 0; column < key_.width; column += group, scales += kPageTokens) {
      const int inside = column & (span - 1);
      for_each_tile(page, [&](int query, int height, KeyRange keys) HEARTH_LAMBDA {
        const int offset = (column - inside) * kPageTokens + keys.first * span + inside * kPanel;
        products.strip[height - 1](
            {numbers + offset * products.element_bytes, kPanel, span * kPanel, (keys.end - keys.first) / kPanel, group,
             query_for(key_, query, column), scores(query, page) + keys.first, kQueryStride,
             segment_.queries.steps + query, scales + keys.first},
            ahead_);
      });
    }
  }

  void score_shared(int page) {
    const Products& products = products_for(shared_.type);
    const uint8_t* numbers = numbers_of(shared_, page);
    for (int query = 0; query < queries_;) {
      const int height = queries_ - query >= kRowTileQueries ? kRowTileQueries : 1;
      (height == 1 ? products.one_of_rows : products.tile_of_rows)(
          {&shared_, numbers, halves(page, shared_.scales_at), keys_of(page, query, height),
           query_for(shared_, query, 0), segment_.queries.steps + query, scores(query, page)},
          ahead_);
      query += height;
    }
  }

  // For levels, the weights take in the group's scales and are rounded anew for each page.
  void add_values(const CachePart& part, int page) {
    const Products& products = products_for(part.type);
    const uint8_t* numbers = numbers_of(part, page);
    const bool levels = part.code.quantised();
    const int span = part.span, group = levels ? part.code.group : span, pair = levels ? 2 : 1;
    const Half* scales = halves(page, part.scales_at);
    for (int column = 0; column < part.width; column += group, scales += kPageTokens) {
      const int inside = column & (span - 1);
      for_each_tile(page, [&](int query, int height, KeyRange keys) HEARTH_LAMBDA {
        const int offset = (column - inside) * kPageTokens + keys.first * span + inside * pair;
        Strip strip{numbers + offset * products.element_bytes,
                    span,
                    pair * kPanel,
                    group / kPanel,
                    keys.end - keys.first,
                    scores(query, page) + keys.first,
                    partial(query) + part.first - shared_.first + column,
                    stride_};
        alignas(kLine) int16_t shorts[kTileQueries][kQueryStride];
        float steps[kTileQueries];
        if (levels) {
          for (int q = 0; q < height; ++q) {
            const float* weights = scores(query + q, page);
            steps[q] = round_to_shorts(kPageTokens, shorts[q], [&](int i) HEARTH_LAMBDA {
              return hn::Mul(hn::Load(df, weights + i), load_floats(scales + i));
            });
          }
          strip.x = &shorts[0][keys.first];
          strip.steps = steps;
        }
        products.strip[height - 1](strip, ahead_);
      });
    }
  }

  // These channels do not rotate, so every page has the same centre.
  void add_shared_centre(int page) const {
    const bool has_first = page == 0 && segment_.first_centre != nullptr;
    for (int q = 0; q < queries_; ++q) {
      const float at_zero = has_first ? *scores(q, 0) : 0;
      add_multiple(partial(q)[size_ + 1] - at_zero, halves(page, shared_.centre_at), shared_.width, partial(q));
      if (has_first) add_multiple(at_zero, segment_.first_centre + shared_.first, shared_.width, partial(q));
    }
  }

  const Segment& segment_;
  const CachePart &key_, &shared_, &value_;
  const int queries_, size_, stride_, tiles_;
  Ahead ahead_;
};

void attend(const Segment& segment) { SegmentRun(segment).run(); }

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
  static AttentionKernels table{.to_shorts = to_shorts, .attend = attend, .merge = merge};
  add_cache_rows(table);
  kernels.attention = &table;
}

}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
