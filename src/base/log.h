#pragma once

#include <fmt/base.h>

#include <cstdint>

// Whole lines on standard error. Safe to call from several threads.
namespace hearth {

enum class LogLevel : uint8_t { debug, info, warning, error, off };

// Lines below `level` are dropped. The default is info.
void set_log_level(LogLevel level);
bool logs(LogLevel level);

void log_with(LogLevel level, fmt::string_view format, fmt::format_args args);

template <class... Args>
void log_debug(fmt::format_string<Args...> format, Args&&... args) {
  log_with(LogLevel::debug, format.str, fmt::make_format_args(args...));
}

template <class... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log_with(LogLevel::info, format.str, fmt::make_format_args(args...));
}

template <class... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_with(LogLevel::warning, format.str, fmt::make_format_args(args...));
}

template <class... Args>
void log_error(fmt::format_string<Args...> format, Args&&... args) {
  log_with(LogLevel::error, format.str, fmt::make_format_args(args...));
}

}  // namespace hearth
