#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

#include "base/error.h"

namespace hearth {

// The free pages of a cache. The lowest goes first, so memory that was never needed is never touched.
class PagePool {
 public:
  explicit PagePool(int pages) {
    for (int32_t page = 0; page < pages; ++page) free_.push(page);
  }

  int available() const { return static_cast<int>(free_.size()); }

  int32_t take() {
    if (free_.empty()) fail("the cache has too few pages for this context and step size");
    const int32_t page = free_.top();
    free_.pop();
    return page;
  }

  void give_back(int32_t page) { free_.push(page); }

 private:
  std::priority_queue<int32_t, std::vector<int32_t>, std::greater<>> free_;
};

}  // namespace hearth
