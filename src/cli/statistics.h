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

  int64_t count() const { return count_; }
  double mean() const { return mean_; }
  double deviation() const { return count_ > 1 ? std::sqrt(squares_ / static_cast<double>(count_ - 1)) : 0; }
  double error_of_mean() const { return count_ > 1 ? deviation() / std::sqrt(count_) : 0; }

  // Half the width of the 95% confidence interval, by Student's t. Needs two values.
  double margin_of_mean() const {
    constexpr double kQuantiles[] = {12.706, 4.303, 3.182, 2.776, 2.571};
    const auto freedom = static_cast<double>(count_ - 1);
    return error_of_mean() * (count_ <= 6 ? kQuantiles[count_ - 2] : 1.96 + 2.37 / freedom + 3.3 / (freedom * freedom));
  }

 private:
  int64_t count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

}  // namespace hearth
