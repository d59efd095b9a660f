#pragma once

#include <span>

#include "device/cache_code.h"
#include "device/step.h"

// What one head stores for a position: a row of key numbers, then those that serve as both, then value numbers. A query
// meets the first two parts, and the last two make the output.
//
// A quantised part is stored mixed: each run of `span` numbers gets fixed random signs and a Hadamard transform, which
// makes it near Gaussian. Queries are mixed likewise and outputs are unmixed, so attention reads the codes as they are.
namespace hearth {

constexpr int kLargestHead = 512;
constexpr int kLargestSpan = 128;

struct CachePart {
  CacheType type = CacheType::f16;
  CacheCode code;  // its group is at most a span
  int first = 0;   // in the row
  int width = 0;   // may be 0
  int span = 0;
  // Bytes from the start of the head's page. The order of the codes is the device's own.
  int codes_at = 0;
  int scales_at = 0;  // [groups][64] f16
  int centre_at = 0;  // [width] f16, mixed; written with the page's first row
  int end = 0;

  HEARTH_PORTABLE bool centred() const { return centre_at < end; }
};

enum PartIndex : uint8_t { kKeyPart, kSharedPart, kValuePart };

struct CacheLayout {
  CachePart parts[3];
  int head_size = 0;
  int turning_pairs = 0;  // 0 without a shared part

  HEARTH_PORTABLE int bytes() const { return parts[kValuePart].end; }  // of one head's page
  HEARTH_PORTABLE int first_value() const { return parts[kSharedPart].first; }
  HEARTH_PORTABLE int width() const { return first_value() + head_size; }

  HEARTH_PORTABLE const CachePart& part_at(int index) const {
    return parts[index < first_value() ? kKeyPart : index < head_size ? kSharedPart : kValuePart];
  }

  // The channel that a row holds at `index`: of the key before first_value(), and of the value from there on.
  HEARTH_PORTABLE int channel_at(int index) const {
    const int i = index < head_size ? index : index - head_size;
    const int pairs = turning_pairs, half = head_size / 2;
    if (pairs == 0 || i < pairs || i >= half + pairs) return i;
    return i < 2 * pairs ? i + half - pairs : i - pairs;
  }

  // What a number is multiplied by before the transform, or after it when unmixing.
  HEARTH_PORTABLE float mixing_factor(int index) const {
    const CachePart& part = part_at(index);
    if (!part.code.quantised()) return 1;
    uint32_t hash = static_cast<uint32_t>(index + 1) * 0x9E3779B1U;
    hash = (hash ^ hash >> 15) * 0x85EBCA6BU;
    return (hash >> 31 != 0 ? -1.0F : 1.0F) / sqrtf(static_cast<float>(part.span));
  }

  // `gain` is the head's, or null.
  HEARTH_PORTABLE float row_factor(int index, const float* gain) const {
    return mixing_factor(index) * (gain != nullptr && index < first_value() ? gain[channel_at(index)] : 1);
  }

  HEARTH_PORTABLE float query_factor(int index, const float* gain, const float* key_weight) const {
    if (index >= first_value()) return mixing_factor(index) * key_weight[channel_at(index)];
    return gain != nullptr ? mixing_factor(index) / gain[channel_at(index)] : mixing_factor(index);
  }
};

// Without a shared part, each of the others gets room for `padded_size` numbers if that is more than a head.
CacheLayout lay_out(const KvCache& cache, int padded_size = 0);

// Where a page's centre is rotated to.
HEARTH_PORTABLE int centre_position(int position) { return position / kPageTokens * kPageTokens + kPageTokens / 2; }

// One head's entries in a table of [heads][head_size], or null if the table is empty.
const float* of_head(const std::vector<float>& table, int head, int head_size);

// The transform, on the quantised parts of a row. With the mixing factors it is its own inverse.
void transform_parts(const CacheLayout& layout, std::span<float> row);

// A row before it is centred and rounded.
std::vector<float> mixed_row(const CacheLayout& layout, const float* gain, const float* key, const float* value);

// [heads][head_size]: the first two parts of that row for KvCache::first_centre, rounded to f16.
std::vector<float> mixed_first_centres(const KvCache& cache);

}  // namespace hearth
