#include "server/access.h"

#include <algorithm>

#include "base/ascii.h"

namespace hearth {
namespace {

// Takes as long wherever the first difference is.
bool is_same_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size() && !secret.empty(); ++i) difference |= given[i] ^ secret[i % secret.size()];
  return difference == 0;
}

}  // namespace

bool is_loopback(std::string_view host) {
  return host == "localhost" || host == "::1" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string_view::npos);
}

bool is_allowed_origin(std::string_view origin, const ServerSettings& settings) {
  if (std::ranges::any_of(settings.cors_origins,
                          [&](const std::string& listed) { return listed == "*" || listed == origin; })) {
    return true;
  }
  if (!origin.starts_with("http://") && !origin.starts_with("https://")) return false;
  std::string_view host = origin.substr(origin.find("//") + 2);
  if (const size_t last = host.find_last_not_of("0123456789"); last < host.size() && host[last] == ':') {
    host = host.substr(0, last);
  }
  return is_loopback(host);
}

bool has_valid_key(const HttpRequest& request, const ServerSettings& settings) {
  constexpr std::string_view kScheme = "bearer ";
  const std::string authorization = request.header("Authorization"), api_key = request.header("X-Api-Key");
  const bool has_bearer = lower_case(authorization.substr(0, kScheme.size())) == kScheme;
  const std::string bearer = has_bearer ? authorization.substr(kScheme.size()) : "";
  return settings.api_keys.empty() || std::ranges::any_of(settings.api_keys, [&](const std::string& key) {
           return !key.empty() && (is_same_secret(bearer, key) || is_same_secret(api_key, key));
         });
}

}  // namespace hearth
