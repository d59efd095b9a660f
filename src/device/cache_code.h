#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>

#include "base/half.h"
#include "device/kv_cache.h"

// Each cache type, described once for every device. A quantised number is its group's f16 scale times a level, which
// is a signed byte.
namespace hearth {

constexpr int kMostLevels = 32;

struct CacheCode {
  int bits = 16;  // of a number, without the scale
  int group = 0;  // numbers that share a scale; 0: floats
  // Trial t puts the group's peak, whatever its sign, at -(reach + t * reach_step). The closest fit wins.
  int trials = 1;
  float reach = 0;
  float reach_step = 0;
  int8_t levels[kMostLevels] = {};  // ascending. With 8 bits a code is its own level.

  HEARTH_PORTABLE bool quantised() const { return group != 0; }
};

const CacheCode& cache_code(CacheType type);
std::string_view name_of(CacheType type);
// Takes llama.cpp's names. Two of them give a type of another name that is smaller and more accurate.
CacheType cache_type_named(std::string_view name);
float bits_of(CacheType type);  // with the scales

// Nothing stored is infinite, so that a masked position adds an exact zero.
constexpr float kLargestHalf = 65504;
constexpr float kLargestScale = 500;  // times a level, it is still a half
HEARTH_PORTABLE uint16_t finite_f16(float x) { return float_to_f16(fminf(fmaxf(x, -kLargestHalf), kLargestHalf)); }

// Levels are whole numbers, so the nearest one is known from the cell of half a unit that a number lies in.
constexpr int kCells = 512;

// A number times this, rounded down, is its cell.
HEARTH_PORTABLE float trial_factor(const CacheCode& code, float least, float most, int trial) {
  const float peak = -least >= most ? least : most;
  return fabsf(peak) > 1e-30F ? -2 * (code.reach + static_cast<float>(trial) * code.reach_step) / peak : 0;
}

HEARTH_PORTABLE int cell_of(float x, float factor) {
  return static_cast<int>(fminf(fmaxf(floorf(x * factor), -0.5F * kCells), 0.5F * kCells - 1));
}

HEARTH_PORTABLE int code_of(const CacheCode& code, int cell) {
  if (code.bits == 8) return (cell + 1) >> 1 & 0xFF;
  int found = 0;
  for (int half = 1 << (code.bits - 1); half > 0; half /= 2) {
    if (cell >= code.levels[found + half - 1] + code.levels[found + half]) found += half;
  }
  return found;
}

HEARTH_PORTABLE float level_of(const CacheCode& code, int stored) {
  return code.bits == 8 ? static_cast<int8_t>(stored) : code.levels[stored];
}

// One trial on a group.
struct GroupFit {
  float factor = 0;
  float squares = 0;   // of the numbers
  float products = 0;  // of numbers and levels
  float level_squares = 0;

  HEARTH_PORTABLE void add(const CacheCode& code, float x) {
    const float level = level_of(code, code_of(code, cell_of(x, factor)));
    squares = fmaf(x, x, squares);
    products = fmaf(x, level, products);
    level_squares = fmaf(level, level, level_squares);
  }

  HEARTH_PORTABLE float merit() const { return products * products / fmaxf(level_squares, 1); }

  // After a search, the group keeps its length; a single trial keeps its peak, as llama.cpp does.
  HEARTH_PORTABLE uint16_t scale(const CacheCode& code) const {
    if (factor == 0) return 0;
    const float size = code.trials > 1 ? sqrtf(squares / level_squares) : 2 / fabsf(factor);
    return float_to_f16(copysignf(fminf(size, kLargestScale), factor));
  }
};

}  // namespace hearth
