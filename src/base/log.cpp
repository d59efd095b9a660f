#include "base/log.h"

#include <fmt/format.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "base/process.h"

namespace hearth {
namespace {

std::atomic<LogLevel>& threshold() {
  static std::atomic<LogLevel> level = LogLevel::info;
  return level;
}

struct Output {
  std::FILE* file = nullptr;
  bool colours = false;
  bool timestamps = false;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
};

Output& output() {
  static Output output;
  return output;
}

// Minutes, seconds, milliseconds and microseconds, as llama.cpp writes them.
std::string timestamp() {
  const auto us = (std::chrono::steady_clock::now() - output().start) / std::chrono::microseconds(1);
  return fmt::format("{}.{:02}.{:03}.{:03} ", us / 60'000'000, us / 1'000'000 % 60, us / 1000 % 1000, us % 1000);
}

void write(std::FILE* stream, const std::string& line) {
  static_cast<void>(std::fwrite(line.data(), 1, line.size(), stream));
  static_cast<void>(std::fflush(stream));
}

std::string_view prefix_of(LogLevel level) {
  if (level == LogLevel::error) return "error: ";
  return level == LogLevel::warning ? "warning: " : "";
}

}  // namespace

void set_log_level(LogLevel level) { threshold() = level; }

void set_log_style(const LogStyle& style) {
  output().colours = style.colours;
  output().timestamps = style.timestamps;
  if (style.file.empty()) return;
  output().file = std::fopen(style.file.c_str(), "ae");
  if (output().file == nullptr) fail("cannot write to {}: {}", style.file.string(), std::strerror(errno));
}

bool logs(LogLevel level) { return level >= threshold(); }

void log_with(LogLevel level, fmt::string_view format, fmt::format_args args) {
  if (!logs(level)) return;
  const std::string time = output().timestamps ? timestamp() : "", text = fmt::vformat(format, args);
  const std::string line = fmt::format("{}{}{}\n", time, prefix_of(level), text);
  if (output().file != nullptr) write(output().file, line);
  if (!output().colours || level < LogLevel::warning) return write(stderr, line);
  write(stderr,
        fmt::format("{}\x1B[{}m{}\x1B[0m{}\n", time, level == LogLevel::error ? 31 : 33, prefix_of(level), text));
}

}  // namespace hearth
