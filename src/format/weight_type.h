#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace hearth {

// The numbers are GGUF's.
enum class WeightType : uint8_t {
  F32 = 0,
  F16 = 1,
  Q4_0 = 2,
  Q4_1 = 3,
  Q5_0 = 6,
  Q5_1 = 7,
  Q8_0 = 8,
  Q2_K = 10,
  Q3_K = 11,
  Q4_K = 12,
  Q5_K = 13,
  Q6_K = 14,
  IQ2_XXS = 16,
  IQ2_XS = 17,
  IQ3_XXS = 18,
  IQ1_S = 19,
  IQ4_NL = 20,
  IQ3_S = 21,
  IQ2_S = 22,
  IQ4_XS = 23,
  IQ1_M = 29,
  BF16 = 30,
  MXFP4 = 39,
};

struct WeightInfo {
  WeightType type;
  std::string_view name;
  int block_weights;
  int block_bytes;
};

std::span<const WeightInfo> weight_types();
const WeightInfo& weight_info(WeightType type);

// `count` is a whole number of blocks.
size_t stored_bytes(WeightType type, int64_t count);
void decode_weights(WeightType type, const uint8_t* blocks, int64_t count, float* out);

}  // namespace hearth
