#pragma once

#include "device/cache_layout.h"
#include "device/cuda/kernels/arguments.h"

namespace hearth::cuda {

constexpr int kAttentionThreads = 256;
constexpr int kAttendQueries = 8;  // heads in one block of generation
constexpr int kMaxSplits = 64;
constexpr int kFlashRows = 128;
constexpr int kFlashColumns = 256;  // of a head's output, in one block

struct AttentionArgs {
  Trace* trace;
  const int* table;
  View q, k, v, out;
  uint16_t* cache;  // [page][kv head], in the blocks of attention_parts.cuh
  int heads, kv_heads, head_size, padded_size, window;
  bool gated;
  NormArgs q_norm, k_norm, v_norm;
  const float* frequencies;
  int pairs;
  bool adjacent;
  float magnitude, scale, temperature;
  int temperature_span;
  const float* sinks;
  int rows;
  // Generation
  int splits;
  bool appends;     // the attending kernel writes the token's key and value itself
  bool settled;     // the kernel before this one does not write the cache
  float* partials;  // [row][head][split][padded_size]
  float* totals;    // [row][head][split]: largest score, sum of weights
  // Prompts
  uint16_t* queries;  // [row][head][padded_size]
};

constexpr int append_shared_bytes(int padded_size) { return 5 * padded_size * 4; }
constexpr int attend_shared_bytes(int padded_size) {
  return append_shared_bytes(padded_size) + (kAttendQueries + 2) * (padded_size + 32) * 2 + 2 * kAttentionThreads * 8;
}
constexpr int kMergeSharedBytes = 16 * (64 + 2) * 4;
constexpr int kFlashSharedBytes = 4 * 64 * 64 * 2;

// For a cache with a quantised part. `cache` is then [page][kv head], in the order of packed_blocks.cuh, and the
// queries of generated tokens go through `queries` too.
struct PackedArgs : AttentionArgs {
  CacheLayout layout;
  const float *centre, *gain, *key_weight;  // as in KvCache; may be null
  const float* first_centres;               // mixed
  View mixed;                               // the output before it is unmixed
  int ahead;
  int stage_bytes;  // of the largest block as it is stored
};

constexpr int kAttentionWarps = kAttentionThreads / 32;
constexpr int kPackedQueries = 16;  // (token, head) pairs in one block of generation
constexpr int kPackedStages = 4;
constexpr int kPackedBlockBytes = 64 * 64 * 2;  // once it is decoded
constexpr int kPackedHeaderBytes = 3 * 64 * 2;  // two runs of scales, and a centre

// Shared memory of the kernels that attend: two decoded blocks, each part's levels, scores, then the stages.
constexpr int kLevelsOffset = 2 * kPackedBlockBytes;
constexpr int kScoresOffset = kLevelsOffset + 256;
constexpr int kStagesOffset = kScoresOffset + kAttentionThreads * 16;

constexpr int kPackLayoutBytes = 512;
constexpr int pack_shared_bytes(int padded_size) {
  return append_shared_bytes(padded_size) + 2 * kAttentionWarps * padded_size * 4 + kPackLayoutBytes +
         padded_size / 16 * kAttentionWarps * static_cast<int>(sizeof(GroupFit));
}

}  // namespace hearth::cuda
