#include "device/arena.h"

#include <algorithm>
#include <numeric>

#include "base/portable.h"

namespace hearth {

ArenaLayout lay_out_arena(const std::vector<Lifetime>& buffers) {
  std::vector<size_t> largest_first(buffers.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater{}, [&](size_t i) { return buffers[i].bytes; });

  ArenaLayout layout{std::vector<size_t>(buffers.size())};
  std::vector<size_t> placed;  // by offset
  const auto offset_of = [&](size_t i) { return layout.offsets[i]; };
  for (const size_t i : largest_first) {
    if (buffers[i].bytes == 0) break;
    size_t offset = 0;
    for (const size_t other : placed) {
      if (buffers[other].last < buffers[i].first || buffers[i].last < buffers[other].first) continue;
      if (offset + buffers[i].bytes <= offset_of(other)) break;
      offset = std::max(offset, round_up<size_t>(offset_of(other) + buffers[other].bytes, 256));
    }
    layout.offsets[i] = offset;
    layout.bytes = std::max(layout.bytes, round_up<size_t>(offset + buffers[i].bytes, 256));
    placed.insert(std::ranges::upper_bound(placed, offset, {}, offset_of), i);
  }
  return layout;
}

}  // namespace hearth
