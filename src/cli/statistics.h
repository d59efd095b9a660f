#pragma once

#include <cmath>
#include <cstdint>

namespace hearth {

// The mean and spread of a series, by Welford's recurrence.
class Moments {
 public:
  void add(double value) {
    const double step = value - mean_;
    mean_ += step / static_cast<double>(++count_);
    squares_ += step * (value - mean_);
  }

  double mean() const { return mean_; }
  double deviation() const { return count_ > 1 ? std::sqrt(squares_ / static_cast<double>(count_ - 1)) : 0; }
  double error_of_mean() const { return count_ > 1 ? deviation() / std::sqrt(count_) : 0; }

 private:
  int64_t count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

}  // namespace hearth
