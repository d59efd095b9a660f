#pragma once

#include <vector>

#include "device/program.h"

// Parts of weights, as lists of ranges.
namespace hearth {

struct Range {
  int first = 0;
  int count = 0;
};

using Ranges = std::vector<Range>;

int count_of(const Ranges& ranges);
Ranges scaled(Ranges ranges, int factor);

// Of each run of `period` numbers. Nothing stays nothing.
std::vector<float> part_of(const std::vector<float>& numbers, const Ranges& ranges, size_t period);
inline std::vector<float> part_of(const std::vector<float>& numbers, const Ranges& ranges) {
  return part_of(numbers, ranges, numbers.size());
}

Affine rows_of(const Affine& affine, const Ranges& rows);

// The ranges must lie on the weights' blocks. The bias goes with the part that has column 0.
Affine columns_of(const Affine& affine, const Ranges& columns);

}  // namespace hearth
