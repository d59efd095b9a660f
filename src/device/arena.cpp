#include "device/arena.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "base/portable.h"

namespace hearth {

ArenaLayout lay_out_arena(const std::vector<Lifetime>& buffers) {
  std::vector<size_t> largest_first(buffers.size());
  std::iota(largest_first.begin(), largest_first.end(), 0);
  std::ranges::stable_sort(largest_first, std::greater{}, [&](size_t i) { return buffers[i].bytes; });

  ArenaLayout layout{std::vector<size_t>(buffers.size())};
  if (buffers.empty()) return layout;
  const int start = std::ranges::min(buffers, {}, &Lifetime::first).first;
  using Extent = std::pair<size_t, size_t>;  // from and to
  std::vector<std::vector<Extent>> taken_at(std::ranges::max(buffers, {}, &Lifetime::last).last - start + 1);
  std::vector<Extent> taken;
  for (const size_t i : largest_first) {
    const auto [first, last, bytes] = buffers[i];
    if (bytes == 0) break;
    const auto moments = std::span(taken_at).subspan(first - start, last - first + 1);
    taken.clear();
    for (const std::vector<Extent>& then : moments) taken.insert(taken.end(), then.begin(), then.end());
    std::ranges::sort(taken);
    size_t& offset = layout.offsets[i];
    for (const auto& [from, to] : taken) {
      if (offset + bytes <= from) break;
      offset = std::max(offset, to);
    }
    const size_t end = round_up<size_t>(offset + bytes, 256);
    layout.bytes = std::max(layout.bytes, end);
    for (std::vector<Extent>& then : moments) then.emplace_back(offset, end);
  }
  return layout;
}

}  // namespace hearth
