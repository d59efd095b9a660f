#pragma once

#include "device/cpu/kernels/attention.h"

namespace hearth::cpu {

// Takes one cache's keys, values, queries and outputs into and out of the form that cache_layout.h describes.
class CacheCoder {
 public:
  CacheCoder(const KvCache& cache, const Kernels& kernels);

  const CacheLayout& layout() const { return layout_; }
  const float* first_centre(int head) const { return of_head(first_centres_, head, size_); }

  // `row` is a key and then a value, and is overwritten. A centre comes as a rotated and an unrotated copy.
  void store_centre(int head, float* row, uint8_t* page) const;
  void store(int head, int position, float* row, uint8_t* page) const;

  // These work in place.
  void mix_query(int head, const Queries& queries, int index) const;
  void unmix_output(float* output) const;

 private:
  void mix_row(int head, float* row) const;
  void transform(PartIndex first, PartIndex last, float* x) const;

  const Kernels& kernels_;
  CacheLayout layout_;
  int size_;
  bool plain_;                        // floats in their own order
  std::vector<int> channels_;         // [width]; empty without a shared part
  std::vector<float> row_factors_;    // [heads][width]
  std::vector<float> query_factors_;  // [heads][head_size]
  std::vector<float> first_centres_;  // [heads][head_size], or empty
  std::array<CellTable, 3> cells_;    // by part
};

}  // namespace hearth::cpu
