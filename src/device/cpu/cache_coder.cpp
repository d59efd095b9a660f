#include "device/cpu/cache_coder.h"

#include <algorithm>

namespace hearth::cpu {

CacheCoder::CacheCoder(const KvCache& cache, const Kernels& kernels)
    : kernels_(kernels),
      layout_(lay_out(cache)),
      size_(cache.head_size),
      plain_(layout_.turning_pairs == 0 && !cache_code(cache.key_type).quantised() &&
             !cache_code(cache.value_type).quantised()),
      first_centres_(mixed_first_centres(cache)) {
  if (plain_) return;
  for (int i = 0; i < layout_.width() && layout_.turning_pairs != 0; ++i) channels_.push_back(layout_.channel_at(i));
  for (int head = 0; head < cache.heads; ++head) {
    const float* gain = of_head(cache.gain, head, size_);
    for (int i = 0; i < layout_.width(); ++i) row_factors_.push_back(layout_.row_factor(i, gain));
    for (int i = 0; i < size_; ++i) query_factors_.push_back(layout_.query_factor(i, gain, cache.key_weight.data()));
  }
  for (const PartIndex part : {kKeyPart, kSharedPart, kValuePart}) {
    const CacheCode& code = layout_.parts[part].code;
    for (int cell = 0; cell < kCells && code.quantised(); ++cell) {
      cells_[part].codes[cell] = code_of(code, cell - kCells / 2);
      cells_[part].levels[cell] = level_of(code, cells_[part].codes[cell]);
    }
  }
}

void CacheCoder::transform(PartIndex first, PartIndex last, float* x) const {
  for (const CachePart& part : std::span(layout_.parts + first, layout_.parts + last + 1)) {
    if (part.code.quantised() && part.width != 0) kernels_.attention->transform(part, x);
    x += part.width;
  }
}

void CacheCoder::mix_row(int head, float* row) const {
  if (plain_) return;
  const int width = layout_.width(), first_value = layout_.first_value();
  if (!channels_.empty()) {
    std::array<float, 2 * kLargestHead> given;
    std::copy_n(row, 2 * size_, given.begin());
    for (int i = 0; i < width; ++i) row[i] = given[(i < first_value ? 0 : size_) + channels_[i]];
  }
  kernels_.multiply(row, of_head(row_factors_, head, width), width, row);
  transform(kKeyPart, kValuePart, row);
}

void CacheCoder::store_centre(int head, float* row, uint8_t* page) const {
  mix_row(head, row);
  for (const CachePart& part : layout_.parts) {
    if (!part.centred()) continue;
    std::transform(row + part.first, row + part.first + part.width, reinterpret_cast<uint16_t*>(page + part.centre_at),
                   finite_f16);
  }
}

void CacheCoder::store(int head, int position, float* row, uint8_t* page) const {
  mix_row(head, row);
  for (const PartIndex index : {kKeyPart, kSharedPart, kValuePart}) {
    const CachePart& part = layout_.parts[index];
    float* x = row + part.first;
    if (part.centred() && position == 0) {
      kernels_.add_scaled(x, first_centre(head) + part.first, -1, 1, part.width, x);
    } else if (part.centred()) {
      kernels_.attention->subtract_centre(part, page, x);
    }
    kernels_.attention->store(part, cells_[index], x, position % kPageTokens, page);
  }
}

void CacheCoder::mix_query(int head, const Queries& queries, int index) const {
  if (plain_) return;
  float* query = queries.floats + index * kQueryStride;
  if (!channels_.empty()) {
    std::array<float, kLargestHead> given;
    std::copy_n(query, size_, given.begin());
    for (int i = 0; i < size_; ++i) query[i] = given[channels_[i]];
  }
  kernels_.multiply(query, of_head(query_factors_, head, size_), size_, query);
  transform(kKeyPart, kSharedPart, query);
  queries.steps[index] = kernels_.attention->to_shorts(query, size_, queries.shorts + index * kQueryStride);
}

void CacheCoder::unmix_output(float* output) const {
  if (plain_) return;
  transform(kSharedPart, kValuePart, output);
  kernels_.multiply(output, &row_factors_[layout_.first_value()], size_, output);  // values have no gain
  if (channels_.empty()) return;
  std::array<float, kLargestHead> mixed;
  std::copy_n(output, size_, mixed.begin());
  for (int i = 0; i < size_; ++i) output[channels_[layout_.first_value() + i]] = mixed[i];
}

}  // namespace hearth::cpu
