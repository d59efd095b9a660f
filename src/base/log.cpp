#include "base/log.h"

#include <fmt/format.h>

#include <atomic>
#include <cstdio>

namespace hearth {
namespace {

std::atomic<LogLevel>& threshold() {
  static std::atomic<LogLevel> level = LogLevel::info;
  return level;
}

std::string_view prefix_of(LogLevel level) {
  if (level == LogLevel::error) return "error: ";
  return level == LogLevel::warning ? "warning: " : "";
}

}  // namespace

void set_log_level(LogLevel level) { threshold() = level; }

bool logs(LogLevel level) { return level >= threshold(); }

void log_with(LogLevel level, fmt::string_view format, fmt::format_args args) {
  if (!logs(level)) return;
  const std::string line = fmt::format("{}{}\n", prefix_of(level), fmt::vformat(format, args));
  static_cast<void>(std::fwrite(line.data(), 1, line.size(), stderr));
}

}  // namespace hearth
