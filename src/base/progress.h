#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace hearth {

// "1.25 GiB"
std::string format_bytes(double bytes);

// A bar of bytes with their rate and the time left, redrawn on standard error. Off a terminal it is one line.
class Progress {
 public:
  Progress(std::string label, size_t total_bytes);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void update(size_t done_bytes);

 private:
  using Clock = std::chrono::steady_clock;

  std::string label_;
  size_t total_;
  bool on_terminal_;
  size_t done_at_start_ = 0;  // a resumed transfer's earlier bytes do not count towards its rate
  Clock::time_point started_;
  Clock::time_point drawn_;
};

}  // namespace hearth
