#include "device/cache_layout.h"

#include <algorithm>
#include <numeric>

namespace hearth {

CacheLayout lay_out(const KvCache& cache, int padded_size) {
  const bool shares = !cache.key_weight.empty();
  const int own = shares ? 2 * cache.turning_pairs : cache.head_size;
  const CacheType finer = bits_of(cache.value_type) > bits_of(cache.key_type) ? cache.value_type : cache.key_type;
  const CacheType types[] = {cache.key_type, finer, cache.value_type};
  const int widths[] = {own, cache.head_size - own, own};

  CacheLayout layout{.head_size = cache.head_size, .turning_pairs = shares ? cache.turning_pairs : 0};
  int first = 0, bytes = 0;
  for (const PartIndex index : {kKeyPart, kSharedPart, kValuePart}) {
    CachePart& part = layout.parts[index];
    part = {types[index], cache_code(types[index]), first, widths[index], std::gcd(widths[index], kLargestSpan), bytes};
    part.code.group = std::min(part.code.group, part.span);
    const int room = shares || part.width == 0 ? part.width : std::max(part.width, padded_size);
    const bool quantised = part.code.quantised();
    part.scales_at = part.codes_at + room * kPageTokens * part.code.bits / 8;
    part.centre_at = part.scales_at + (quantised ? room / part.code.group * kPageTokens * 2 : 0);
    part.end = part.centre_at + (quantised && index != kValuePart && !cache.centre.empty() ? room * 2 : 0);
    first += part.width;
    bytes = part.end;
  }
  return layout;
}

const float* of_head(const std::vector<float>& table, int head, int head_size) {
  return table.empty() ? nullptr : table.data() + static_cast<ptrdiff_t>(head) * head_size;
}

void transform_parts(const CacheLayout& layout, std::span<float> row) {
  for (const CachePart& part : layout.parts) {
    const std::span<float> x = row.subspan(part.first, part.width);
    for (int stride = 1; stride < part.span && part.code.quantised(); stride *= 2) {
      for (int i = 0; i < part.width; ++i) {
        if ((i & stride) != 0) continue;
        const float sum = x[i] + x[i + stride];
        x[i + stride] = x[i] - x[i + stride];
        x[i] = sum;
      }
    }
  }
}

std::vector<float> mixed_row(const CacheLayout& layout, const float* gain, const float* key, const float* value) {
  std::vector<float> row(layout.width());
  for (int i = 0; i < layout.width(); ++i) {
    row[i] = (i < layout.first_value() ? key : value)[layout.channel_at(i)] * layout.row_factor(i, gain);
  }
  transform_parts(layout, row);
  return row;
}

std::vector<float> mixed_first_centres(const KvCache& cache) {
  const CacheLayout layout = lay_out(cache);
  std::vector<float> all;
  for (int head = 0; head < cache.heads && !cache.first_centre.empty(); ++head) {
    const float* centre = of_head(cache.first_centre, head, cache.head_size);
    const std::vector<float> row = mixed_row(layout, of_head(cache.gain, head, cache.head_size), centre, centre);
    for (int i = 0; i < cache.head_size; ++i) all.push_back(f16_to_float(finite_f16(row[i])));
  }
  return all;
}

}  // namespace hearth
