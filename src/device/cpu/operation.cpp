#include "device/cpu/operation.h"

namespace hearth::cpu {

std::vector<RowRun> runs_of(std::span<const TokenRow> rows, int most) {
  std::vector<RowRun> runs;
  for (int row = 0; row < std::ssize(rows); ++row) {
    if (row == 0 || rows[row].span != rows[row - 1].span || runs.back().count == most) runs.push_back({row, 0});
    ++runs.back().count;
  }
  return runs;
}

}  // namespace hearth::cpu
