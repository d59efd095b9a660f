#pragma once

#include "base/portable.h"
#include "device/cache_layout.h"
#include "device/cuda/kernels/arguments.h"

namespace hearth::cuda {

constexpr int kAttentionThreads = 256;
constexpr int kAttendQueries = 8;  // heads in one block of generation
constexpr int kMaxSplits = 64;
constexpr int kFlashRows = 128;
constexpr int kFlashColumns = 256;  // of a head's output, in one block
constexpr int kBlockBytes = 64 * 64 * 2;

// The kernels for f16 caches are built for each padded size, and for Gemma 4's global heads, whose rows have this
// width: 512 channels, of which one block of 64 in each half rotates and the others serve as key and value.
constexpr int kSharingWidth = 640;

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
  // Where a kernel of their own prepares them: [row][head][padded_size], or for a prompt as prompt_query() says.
  uint16_t* queries;
  bool prompt;
  int ahead;  // as Attention::ahead
  // Spans
  int pairs_in_block;  // of token and query head, at most
  int scores_offset;   // in shared memory, after what the source of blocks takes
};

constexpr int append_shared_bytes(int padded_size) { return 5 * padded_size * 4; }
// The rotation's table comes first. Sharing heads then use its place to turn their keys into values.
constexpr int attend_queries_offset(int padded_size, bool shares) {
  return shares ? (2 * padded_size - kSharingWidth) / 64 * kBlockBytes : append_shared_bytes(padded_size);
}
constexpr int query_stride(int padded_size) { return padded_size + 32; }  // in halves, in shared memory
constexpr int attend_shared_bytes(int padded_size, bool shares) {
  return attend_queries_offset(padded_size, shares) + (kAttendQueries + 2) * query_stride(padded_size) * 2 +
         2 * kAttentionThreads * 8;
}
constexpr int kMergeSharedBytes = 16 * (64 + 2) * 4;
constexpr int kPlainRingBytes = 4 * kBlockBytes;

// A block that attends for a span takes its pairs in tiles, as many as leave registers for the sums.
constexpr int kTilePairs = 16;
constexpr int most_tiles(int padded_size) { return padded_size < 512 ? 8 : 4; }
constexpr int span_scores_bytes(int pairs) { return ceil_div(pairs, kTilePairs) * kAttentionThreads * 16; }

// For every cache but those above. `cache` is then [page][kv head], in the order of packed_blocks.cuh.
struct PackedArgs : AttentionArgs {
  CacheLayout layout;
  const float *centre, *gain, *key_weight;  // as in KvCache; may be null
  const float* first_centres;               // mixed
  View mixed;                               // the output before it is unmixed
  int stage_bytes;                          // of the largest block as it is stored
};

constexpr int kAttentionWarps = kAttentionThreads / 32;
constexpr int kPackedStages = 4;
constexpr int kPackedHeaderBytes = 3 * 64 * 2;  // two runs of scales, and a centre

// Shared memory of the source of packed blocks: two decoded blocks, each part's levels, then the stages.
constexpr int kLevelsOffset = 2 * kBlockBytes;
constexpr int kStagesOffset = kLevelsOffset + 256;

constexpr int kPackLayoutBytes = 512;
constexpr int pack_shared_bytes(int padded_size) {
  return append_shared_bytes(padded_size) + 2 * kAttentionWarps * padded_size * 4 + kPackLayoutBytes +
         padded_size / 16 * kAttentionWarps * static_cast<int>(sizeof(GroupFit));
}

}  // namespace hearth::cuda
