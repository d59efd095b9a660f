#pragma once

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

}  // namespace hearth::cuda
