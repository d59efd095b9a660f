#include "format/quantize/group_fit.h"

#include <algorithm>

// Eight lanes are enough, so wider targets would only repeat the same code.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "format/quantize/group_fit.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace hearth::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<float, 8>;
using V = hn::Vec<Tag>;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag{}));

HWY_INLINE V all(float value) { return hn::Set(Tag{}, value); }
HWY_INLINE V load(const float* values) { return hn::LoadU(Tag{}, values); }
HWY_INLINE void store(V vector, float* values) { hn::StoreU(vector, Tag{}, values); }

// 0 where the divisor is too small to invert.
HWY_INLINE V ratio(V a, V b) { return hn::IfThenElseZero(hn::Abs(b) > all(1e-30F), a / b); }

struct Line {
  V scale;
  V offset;
};

// Maps weights to the nearest integer in range.
class Rounder {
 public:
  HWY_INLINE Rounder(const Groups& groups, const Line& line)
      : slope_(ratio(all(1), line.scale)),
        start_(hn::Neg(line.offset * slope_)),
        lowest_(all(static_cast<float>(groups.lowest))),
        highest_(all(static_cast<float>(groups.highest))),
        levels_(groups.levels) {}

  HWY_INLINE V operator()(V x) const {
    const V place = hn::MulAdd(x, slope_, start_);
    if (levels_.empty()) return hn::Round(hn::Clamp(place, lowest_, highest_));
    V level = lowest_;
    for (size_t i = 1; i < levels_.size(); ++i) {
      level = hn::IfThenElse(place > all((levels_[i - 1] + levels_[i]) / 2), all(levels_[i]), level);
    }
    return level;
  }

 private:
  V slope_, start_, lowest_, highest_;
  std::span<const float> levels_;
};

// The search in one vector of groups. Each trial line fixes the integers; least squares then gives their best line.
class Search {
 public:
  Search(Groups& groups, int first)
      : groups_(groups), x_(&groups.x[first]), w_(&groups.importance[first]), stride_(groups.count()) {
    V squares = all(0);
    for (int i = 0; i < kFitWeights; i += stride_) {
      const V x = load(x_ + i);
      least_ = hn::Min(least_, x);
      most_ = hn::Max(most_, x);
      squares = hn::MulAdd(x, x, squares);
    }
    // Plain least squares would shrink the largest weights, which matter most.
    const V per_rms = ratio(all(1), hn::Sqrt(squares * all(1.0F / static_cast<float>(groups.size))));
    for (int i = 0; i < kFitWeights; i += stride_) {
      const V x = load(x_ + i);
      const V w = load(w_ + i) * hn::MulAdd(hn::Abs(x), per_rms, all(1));
      store(w, w_ + i);
      sum_w_ += w;
      sum_x_ = hn::MulAdd(w, x, sum_x_);
      sum_xx_ = hn::MulAdd(w * x, x, sum_xx_);
    }
  }

  // The range of integers has one more negative than positive, so the largest weight gets the negative end.
  Line through_zero() {
    constexpr int kTrials = 16;
    const V extreme = hn::IfThenElse(most_ > hn::Neg(least_), most_, least_);
    const auto steps = static_cast<float>(-groups_.lowest);
    const float fewest = steps - std::max(1.2F, steps / 12);
    for (int trial = 0; trial < kTrials; ++trial) {
      const float reach = fewest + (steps + 0.7F - fewest) * static_cast<float>(trial) / (kTrials - 1);
      try_line({extreme * all(-1 / reach), all(0)});
    }
    try_line(best_);
    return best_;
  }

  // Uneven levels lie far apart at their ends, so the largest weight may fall well inside or outside either.
  Line on_levels() {
    const V extreme = hn::IfThenElse(most_ > hn::Neg(least_), most_, least_);
    for (const float end : {groups_.levels.front(), groups_.levels.back()}) {
      for (int percent = 82; percent <= 109; percent += 3) {
        try_line({extreme * all(100 / (end * static_cast<float>(percent))), all(0)});
      }
    }
    try_line(best_);
    return best_;
  }

  // Tries where the least and the largest weight fall, measured in steps beyond the ends of the range.
  Line with_offset() {
    const V least = groups_.offsets == Offsets::any ? least_ : hn::Min(least_, all(0));
    constexpr std::array kOverhangs = {-0.5F, -0.25F, 0.0F, 0.25F, 0.5F};
    for (const float below : kOverhangs) {
      for (const float above : kOverhangs) {
        const V scale = (most_ - least) * all(1 / (static_cast<float>(groups_.highest) + below + above));
        try_line({scale, hn::MulAdd(scale, all(below), least)});
      }
    }
    try_line(best_);
    try_line(best_);
    return best_;
  }

 private:
  void try_line(Line trial) {
    const Rounder round(groups_, trial);
    V sum_q = all(0);
    V sum_qq = all(0);
    V sum_qx = all(0);
    for (int i = 0; i < kFitWeights; i += stride_) {
      const V x = load(x_ + i);
      const V q = round(x);
      const V wq = load(w_ + i) * q;
      sum_q += wq;
      sum_qq = hn::MulAdd(wq, q, sum_qq);
      sum_qx = hn::MulAdd(wq, x, sum_qx);
    }
    Line line{ratio(sum_qx, sum_qq), all(0)};
    if (groups_.offsets != Offsets::none) {
      const V spread = sum_w_ * sum_qq - sum_q * sum_q;  // 0, but for rounding, where all integers are equal
      const V scale =
          hn::IfThenElseZero(spread > sum_w_ * sum_qq * all(1e-5F), (sum_w_ * sum_qx - sum_q * sum_x_) / spread);
      const V offset = ratio(sum_x_ - scale * sum_q, sum_w_);
      const auto allowed = offset <= all(groups_.offsets == Offsets::any ? hwy::HighestValue<float>() : 0);
      line = {hn::IfThenElse(allowed, scale, line.scale), hn::IfThenElseZero(allowed, offset)};
    }
    const V error = sum_xx_ - line.scale * sum_qx - line.offset * sum_x_;
    const auto better = error < best_error_;
    best_error_ = hn::IfThenElse(better, error, best_error_);
    best_ = {hn::IfThenElse(better, line.scale, best_.scale), hn::IfThenElse(better, line.offset, best_.offset)};
  }

  V least_ = all(hwy::HighestValue<float>());
  V most_ = all(hwy::LowestValue<float>());
  V sum_w_ = all(0);  // these sums are weighted by importance
  V sum_x_ = all(0);
  V sum_xx_ = all(0);
  V best_error_ = all(hwy::HighestValue<float>());
  Line best_{all(0), all(0)};
  const Groups& groups_;
  const float* x_;
  float* w_;
  int stride_;
};

WeightFit fit_lanes(Groups& groups) {
  WeightFit fit;
  for (int first = 0; first < groups.count(); first += kLanes) {
    Search search(groups, first);
    const Line line = !groups.levels.empty()            ? search.on_levels()
                      : groups.offsets == Offsets::none ? search.through_zero()
                                                        : search.with_offset();
    store(line.scale, &fit.scale[first]);
    store(line.offset, &fit.offset[first]);
  }
  return fit;
}

PerGroup round_lanes(const Groups& groups, const WeightFit& fit, std::array<float, kFitWeights>& integers) {
  PerGroup errors{};
  const int count = groups.count();
  for (int first = 0; first < count; first += kLanes) {
    const Line line{load(&fit.scale[first]), load(&fit.offset[first])};
    const Rounder round(groups, line);
    V error = all(0);
    for (int i = first; i < kFitWeights; i += count) {
      const V x = load(&groups.x[i]);
      const V q = round(x);
      const V miss = hn::MulAdd(q, line.scale, line.offset) - x;
      error = hn::MulAdd(load(&groups.importance[i]) * miss, miss, error);
      store(q, &integers[i]);
    }
    store(error, &errors[first]);
  }
  return errors;
}

}  // namespace
}  // namespace hearth::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hearth {

HWY_EXPORT(fit_lanes);
HWY_EXPORT(round_lanes);

WeightFit fit_groups(Groups& groups) { return HWY_DYNAMIC_DISPATCH(fit_lanes)(groups); }

PerGroup round_groups(const Groups& groups, const WeightFit& fit, std::array<float, kFitWeights>& integers) {
  return HWY_DYNAMIC_DISPATCH(round_lanes)(groups, fit, integers);
}

}  // namespace hearth
#endif
