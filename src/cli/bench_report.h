#pragma once

#include <cstdio>

#include "cli/bench_row.h"

namespace hearth {

// Prints rows as they come, in llama-bench's formats with Hearth's own fields last. Only the table has the rows that
// did not fit, since programs that read the other formats expect a speed in each.
class BenchReport {
 public:
  BenchReport(std::FILE* stream, BenchFormat format, std::vector<SettingColumn> columns)
      : stream_(stream), format_(format), columns_(std::move(columns)) {}

  void add(const BenchRow& row);
  void finish() const;

 private:
  std::string table_row(const BenchRow& row) const;
  std::string text_for(const BenchRow& row) const;

  std::FILE* stream_;
  BenchFormat format_;
  std::vector<SettingColumn> columns_;
  bool is_first_ = true;
};

// One HTML page that needs no other file, with charts of speed against depth and memory.
std::string bench_page(const std::vector<BenchRow>& rows, const std::vector<SettingColumn>& columns);

}  // namespace hearth
