#include "server/router/times.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ctime>

#include "base/error.h"

namespace hearth {
namespace {

constexpr std::pair<std::string_view, double> kUnits[] = {{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3},
                                                          {"s", 1},     {"m", 60},    {"h", 3600}};

// count / 10^digits, without trailing zeros.
std::string decimal(int64_t count, int digits) {
  std::string text = fmt::format("{:0{}}", count, digits + 1);
  text.insert(text.size() - digits, ".");
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

}  // namespace

Seconds parse_keep_alive(std::string_view text) {
  double seconds = 0;
  const char *end = text.data() + text.size(), *at = text.data() + (text.starts_with('-') || text.starts_with('+'));
  const char* first = at;
  do {
    double count = 0;
    const auto [after, error] = std::from_chars(at, end, count);
    const std::string_view rest(after, end);
    const auto* unit = std::ranges::find_if(kUnits, [&](const auto& each) { return rest.starts_with(each.first); });
    const bool has_unit = unit != std::end(kUnits);
    if (error != std::errc() || !std::isfinite(count) || count < 0 || (!has_unit && (at != first || after != end))) {
      fail("'{:.40}' is not a duration such as 300, 10m or 1h30m", text);
    }
    seconds += count * (has_unit ? unit->second : 1);
    at = after + (has_unit ? unit->first.size() : 0);
  } while (at != end);
  return text.starts_with('-') && seconds > 0 ? kForever : std::min(Seconds(seconds), kForever);
}

std::string to_go_duration(std::chrono::nanoseconds duration) {
  constexpr int64_t kMinute = 60'000'000'000;
  const int64_t count = duration.count(), minutes = count / kMinute;
  if (count <= 0) return "0s";
  if (count < 1'000) return fmt::format("{}ns", count);
  if (count < 1'000'000) return decimal(count, 3) + "µs";
  if (count < 1'000'000'000) return decimal(count, 6) + "ms";
  return (minutes >= 60 ? fmt::format("{}h", minutes / 60) : "") +
         (minutes > 0 ? fmt::format("{}m", minutes % 60) : "") + decimal(count % kMinute, 9) + "s";
}

std::string to_rfc3339(std::chrono::system_clock::time_point time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  const std::time_t seconds = whole.time_since_epoch().count();
  std::tm utc{};
  gmtime_r(&seconds, &utc);
  return fmt::format("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", utc.tm_year + 1900, utc.tm_mon + 1, utc.tm_mday,
                     utc.tm_hour, utc.tm_min, utc.tm_sec, (time - whole) / std::chrono::microseconds(1));
}

std::chrono::sys_seconds from_rfc3339(const std::string& text) {
  std::tm time{}, zone{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (rest == nullptr) fail("'{:.40}' is not a time", text);
  strptime(rest + std::strspn(rest, ".0123456789"), "%z", &zone);
  return std::chrono::sys_seconds(std::chrono::seconds(timegm(&time) - zone.tm_gmtoff));
}

}  // namespace hearth
