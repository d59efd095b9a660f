#include "base/progress.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/log.h"

namespace hearth {
namespace {

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string format_count(int64_t count) {
  const auto value = static_cast<double>(count);
  if (value >= 1e9) return fmt::format("{:.2f} B", value / 1e9);
  return value >= 1e6 ? fmt::format("{:.1f} M", value / 1e6) : fmt::format("{:.1f} K", value / 1e3);
}

std::string format_bytes(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  size_t unit = 0;
  for (bytes /= 1024; bytes >= 1024 && unit + 1 < kUnits.size(); bytes /= 1024) ++unit;
  return fmt::format("{:.{}f} {}", bytes, bytes < 10 ? 2 : 1, kUnits[unit]);
}

Progress::Progress(std::string_view label, size_t total_bytes)
    : total_(total_bytes), on_terminal_(isatty(STDERR_FILENO) != 0 && logs(LogLevel::info)) {
  log_info("{} ({})", label, format_bytes(static_cast<double>(total_)));
}

Progress::~Progress() {
  if (drawn_ != Clock::time_point{}) static_cast<void>(std::fputs("\r\x1b[K", stderr));
}

void Progress::update(size_t done_bytes) {
  if (!on_terminal_) return;
  const auto now = Clock::now();
  if (started_ == Clock::time_point{} || done_bytes < done_at_start_) {
    started_ = now;
    done_at_start_ = done_bytes;
  }
  constexpr std::chrono::milliseconds kRedraw(100);
  if (now - std::max(started_, drawn_) < kRedraw || done_bytes == done_at_start_ || done_bytes > total_) return;
  drawn_ = now;

  const double share = static_cast<double>(done_bytes) / static_cast<double>(total_);
  const double rate =
      static_cast<double>(done_bytes - done_at_start_) / std::chrono::duration<double>(now - started_).count();
  const int64_t seconds_left = std::llround(static_cast<double>(total_ - done_bytes) / rate);
  const std::string figures = fmt::format(" {:3.0f}% {:>10} {:>10}/s {:3}:{:02} left", 100 * share,
                                          format_bytes(static_cast<double>(done_bytes)), format_bytes(rate),
                                          seconds_left / 60, seconds_left % 60);
  const int width = std::clamp(terminal_columns() - static_cast<int>(figures.size()) - 3, 0, 50);
  const std::string filled(std::lround(share * width), '#');
  fmt::print(stderr, "\r[{:<{}}]{}\x1b[K", filled, width, figures);
}

}  // namespace hearth
