#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace hearth {

// "1.24 B", "134.5 M"
std::string format_count(int64_t count);

// "1.25 GiB"
std::string format_bytes(double bytes);

// Logs the label; on a terminal, draws a bar under it with the rate and the time left.
class Progress {
 public:
  Progress(std::string_view label, size_t total_bytes);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(size_t done_bytes);

 private:
  using Clock = std::chrono::steady_clock;

  size_t total_;
  bool on_terminal_;
  size_t done_at_start_ = 0;  // a resumed transfer's earlier bytes do not count towards its rate
  Clock::time_point started_;
  Clock::time_point drawn_;
};

}  // namespace hearth
