#include "format/quantize/grid_fit.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <vector>

#include "format/grids.h"
#include "format/layouts.h"

// Eight lanes are enough, so wider targets would only repeat the same code.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "format/quantize/grid_fit.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#ifndef HEARTH_GRID_FIT_TYPES
#define HEARTH_GRID_FIT_TYPES
namespace hearth {
namespace {

constexpr int kBlock = 256;
constexpr int kTrials = 4;  // scales at which the whole grid is searched
constexpr int kMostPoints = 2048;

using Trials = std::array<float, kTrials>;

// For weights x of importance w, a point g at scale s has the error sum(w x x) - 2 s a + s s b.
struct Candidate {
  float a = 0;  // sum(w x g)
  float b = 0;  // sum(w g g)
  int index = 0;
};

struct Points {
  int count = 0;
  std::vector<float> values;  // [count / 8][coordinate][8]
  float largest = 0, rms = 0;
};

constexpr size_t place_of(size_t point, size_t coordinate, size_t size) {
  return (point / 8 * size + coordinate) * 8 + point % 8;
}

}  // namespace
}  // namespace hearth
#endif

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// The best of all points at each trial scale.
template <int Size>
void search_among(const Points& points, const float* HWY_RESTRICT x, const float* HWY_RESTRICT w, const Trials& scales,
                  Candidate* best) {
  const hn::CappedTag<float, 8> floats;
  const hn::RebindToSigned<decltype(floats)> ints;
  const auto lanes = static_cast<int>(hn::Lanes(floats));
  HWY_ALIGN float a[kMostPoints], b[kMostPoints];
  const float* values = points.values.data();
  const int count = points.count;
  for (int first = 0; first < count; first += lanes) {
    auto sum_a = hn::Zero(floats), sum_b = hn::Zero(floats);
    HWY_UNROLL(8)
    for (int i = 0; i < Size; ++i) {
      const auto g = hn::LoadU(floats, values + place_of(first, i, Size));
      const auto weighted = g * hn::Set(floats, w[i]);
      sum_a = hn::MulAdd(weighted, hn::Set(floats, x[i]), sum_a);
      sum_b = hn::MulAdd(weighted, g, sum_b);
    }
    hn::Store(sum_a, floats, a + first);
    hn::Store(sum_b, floats, b + first);
  }
  float squares = 0;
  for (int i = 0; i < Size; ++i) squares += w[i] * x[i] * x[i];
  // Errors are not negative, so they compare as integers, and their lowest bits can carry the index.
  for (const float scale : scales) {
    auto least = hn::Set(ints, INT32_MAX), index = hn::Iota(ints, 0);
    for (int first = 0; first < count; first += lanes, index += hn::Set(ints, lanes)) {
      auto error = hn::MulAdd(hn::Load(floats, a + first), hn::Set(floats, -2 * scale), hn::Set(floats, squares));
      error = hn::MulAdd(hn::Load(floats, b + first), hn::Set(floats, scale * scale), error);
      least = hn::Min(least, hn::OrAnd(index, hn::BitCast(ints, error), hn::Set(ints, -kMostPoints)));
    }
    const int found = hn::ReduceMin(ints, least) & (kMostPoints - 1);
    *best++ = {a[found], b[found], found};
  }
}

void search_points(const Points& points, int size, const float* x, const float* w, const Trials& scales,
                   Candidate* best) {
  (size == 8 ? search_among<8> : search_among<4>)(points, x, w, scales, best);
}

}  // namespace
}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth {

HWY_EXPORT(search_points);

namespace {

using enum GridShape::Flips;

Points points_of(const GridShape& shape, int nudge) {
  const std::span<const uint8_t> grid = grid_of(shape.type);
  Points points{static_cast<int>(grid.size()) / shape.point, std::vector<float>(grid.size())};
  for (size_t i = 0; i < grid.size(); ++i) {
    const auto value = static_cast<float>(shape.is_nudged() ? layout::IQ1_S::flipped(grid[i], nudge) : grid[i]);
    points.values[place_of(i / shape.point, i % shape.point, shape.point)] = value;
    points.largest = std::max(points.largest, value);
    points.rms += value * value;
  }
  points.rms = std::sqrt(points.rms / static_cast<float>(grid.size()));
  return points;
}

// The grid is searched once, at a few scales for each group. All further choices are among the points found there.
class BlockSearch {
 public:
  BlockSearch(const GridShape& shape, const float* weights, const float* importance)
      : shape_(shape), nudges_(shape.is_nudged() ? 2 : 1) {
    float squares = 0;
    for (int i = 0; i < kBlock; ++i) squares += weights[i] * weights[i];
    rms_ = std::sqrt(squares / kBlock);
    for (int i = 0; i < kBlock; ++i) {
      x_[i] = rms_ > 0 ? weights[i] / rms_ : 0;
      // The largest weights matter most.
      w_[i] = (importance != nullptr ? importance[i] : 1) * (1 + std::abs(x_[i]));
      weighted_squares_ += w_[i] * x_[i] * x_[i];
    }
    for (int octet = 0; !shape.is_nudged() && octet < kBlock / 8; ++octet) take_signs(octet);
  }

  GridFit run() {
    if (rms_ == 0) return {};
    const int groups = kBlock / shape_.group, top = shape_.is_nudged() ? 7 : 15;
    std::array<float, 16> free{};
    for (int group = 0; group < groups; ++group) free[group] = search_group(group);

    GridFit best;
    float most = -1;
    for (const float stretch : {0.85F, 0.9F, 0.95F, 1.0F, 1.05F}) {
      const float unit = std::max(std::ranges::max(free), 1e-9F) * stretch / static_cast<float>(2 * top + 1);
      GridFit fit{.flips = signs_};
      Candidate total;
      for (int group = 0; group < groups; ++group) {
        const int below = std::clamp(static_cast<int>((free[group] / unit - 1) / 2), 0, top - 1);
        const auto scale_at = [&](int step) { return unit * static_cast<float>(2 * step + 1); };
        const auto gain_at = [&](int step) { return gain(choose(group, scale_at(step)), scale_at(step)); };
        const int step = gain_at(below + 1) > gain_at(below) ? below + 1 : below;
        const Candidate sums = choose(group, scale_at(step), &fit);
        const auto multiple = static_cast<float>(2 * step + 1);
        fit.scales[group] = step;
        total.a += multiple * sums.a;
        total.b += multiple * multiple * sums.b;
      }
      // The best fit shrinks the weights by up to an eighth, which adds up over the layers. Most of that is undone.
      fit.unit = total.a > 0 ? std::lerp(best_scale(total), weighted_squares_ / total.a, 0.7F) * rms_ : 0;
      if (const float reached = gain(total, best_scale(total)); reached > most) {
        most = reached;
        best = fit;
      }
    }
    return best;
  }

 private:
  static float gain(const Candidate& sums, float scale) { return scale * (2 * sums.a - scale * sums.b); }
  static float best_scale(const Candidate& sums) { return sums.a > 0 ? sums.a / sums.b : 0; }

  // Leaves magnitudes. Where one sign has to be wrong, it is that which costs least.
  void take_signs(int octet) {
    float *x = &x_[8L * octet], *w = &w_[8L * octet];
    int cheapest = 0;
    for (int i = 0; i < 8; ++i) {
      signs_[octet] |= (x[i] < 0 ? 1 : 0) << i;
      x[i] = std::abs(x[i]);
      if (w[i] * x[i] < w[cheapest] * x[cheapest]) cheapest = i;
    }
    if (shape_.flips != even_signs || std::popcount(signs_[octet]) % 2 == 0) return;
    signs_[octet] ^= 1 << cheapest;
    x[cheapest] = -x[cheapest];
  }

  // Gives the scale that suits the group best.
  float search_group(int group) {
    thread_local std::map<WeightType, std::array<Points, 2>> grids;
    std::array<Points, 2>& grid = grids[shape_.type];
    if (grid[0].count == 0) grid = {points_of(shape_, 0), points_of(shape_, 1)};

    const int first = group * shape_.group;
    float squares = 0, largest = 0;
    for (const float x : std::span(x_).subspan(first, shape_.group)) {
      squares += x * x;
      largest = std::max(largest, std::abs(x));
    }
    const float by_rms = std::sqrt(squares / static_cast<float>(shape_.group)) / grid[0].rms;
    const float by_largest = largest / grid[0].largest;
    const float low = 0.85F * std::min(by_rms, by_largest), high = 1.1F * std::max(by_rms, by_largest);
    Trials scales;
    for (int t = 0; t < kTrials; ++t) scales[t] = std::lerp(low, high, static_cast<float>(t) / (kTrials - 1));
    // Weights of nearly one size suit the first point, whose coordinates are equal, at a scale far outside that range.
    if (const float rms = by_rms * grid[0].rms; largest < 1.1F * rms) scales[0] = rms / std::abs(grid[0].values[0]);
    for (int at = first; at < first + shape_.group; at += shape_.point) {
      for (int nudge = 0; nudge < nudges_; ++nudge) {
        Candidate* found = candidates_[at / shape_.point][nudge].data();
        HWY_DYNAMIC_DISPATCH(search_points)(grid[nudge], shape_.point, &x_[at], &w_[at], scales, found);
      }
    }
    Candidate best;
    for (const float scale : scales) {
      const Candidate sums = choose(group, best_scale(choose(group, scale)));
      if (gain(sums, best_scale(sums)) > gain(best, best_scale(best))) best = sums;
    }
    return best_scale(best);
  }

  // The sums over the group's best points at that scale, which `fit` gets unless it is null.
  Candidate choose(int group, float scale, GridFit* fit = nullptr) const {
    const int count = shape_.group / shape_.point, first = group * count;
    const auto gain_of = [&](const Candidate& each) { return gain(each, scale); };
    std::array<std::array<Candidate, 2>, 8> best;  // [point][nudge]
    float lead = 0;                                // of the second nudge
    for (int p = 0; p < count; ++p) {
      for (int n = 0; n < nudges_; ++n) best[p][n] = std::ranges::max(candidates_[first + p][n], {}, gain_of);
      lead += gain_of(best[p][1]) - gain_of(best[p][0]);
    }
    Candidate sums;
    for (int p = 0; p < count; ++p) {
      if (shape_.flips == octet_nudge) lead = gain_of(best[p][1]) - gain_of(best[p][0]);
      const int nudge = shape_.is_nudged() && lead > 0 ? 1 : 0;
      sums.a += best[p][nudge].a;
      sums.b += best[p][nudge].b;
      if (fit != nullptr) fit->indices[first + p] = best[p][nudge].index;
      if (fit != nullptr && shape_.is_nudged()) fit->flips[first + p] = nudge;
    }
    return sums;
  }

  const GridShape& shape_;
  int nudges_;
  float rms_ = 0, weighted_squares_ = 0;
  std::array<float, kBlock> x_{}, w_{};  // x over its root mean square
  std::array<uint8_t, kBlock / 8> signs_{};
  std::array<std::array<std::array<Candidate, kTrials>, 2>, kBlock / 4> candidates_;  // [point][nudge][trial]
};

}  // namespace

GridFit fit_grid(const GridShape& shape, const float* weights, const float* importance) {
  return BlockSearch(shape, weights, importance).run();
}

}  // namespace hearth
#endif
