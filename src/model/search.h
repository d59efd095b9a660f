#pragma once

#include <algorithm>
#include <functional>

namespace hearth {

// The largest n in [low, high] whose excess is not above 0, or low - 1. The excess never falls as n grows. As it is
// dear to compute and nearly a straight line, each try is where the line through the nearest two crosses 0.
inline int largest_within(int low, int high, const std::function<double(int)>& excess) {
  if (high < low) return low - 1;
  double over = excess(high);
  if (over <= 0) return high;
  double under = low == high ? over : excess(low);
  if (under > 0) return low - 1;
  for (int passes = 0, failures = 0; high - low > 1;) {
    const double share = (1 - under) / (2 + over - under);
    const int next = std::clamp(low + static_cast<int>(share * (high - low)), low + 1, high - 1);
    // An end that stays where it is counts for less and less. If that is not enough, the line is no guide.
    const int tried = passes + failures < 6 ? next : low + (high - low) / 2;
    if (const double found = excess(tried); found <= 0) {
      low = tried;
      under = found;
      over /= ++passes;
      failures = 0;
    } else {
      high = tried;
      over = found;
      under /= ++failures;
      passes = 0;
    }
  }
  return low;
}

}  // namespace hearth
