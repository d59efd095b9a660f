#pragma once

#include <chrono>
#include <string>
#include <string_view>

// Times and durations as Ollama's clients write and read them.
namespace hearth {

using Seconds = std::chrono::duration<double>;

constexpr Seconds kForever(100.0 * 365 * 24 * 3600);

// A number of seconds, or a Go duration such as "1h30m". A negative one means kForever.
Seconds parse_keep_alive(std::string_view text);

std::string to_go_duration(std::chrono::nanoseconds duration);  // "1m55.384730898s", "69.191131ms"

std::string to_rfc3339(std::chrono::system_clock::time_point time);
std::chrono::sys_seconds from_rfc3339(const std::string& text);

}  // namespace hearth
