#include "server/access.h"

#include <algorithm>

#include "base/ascii.h"
#include "server/errors.h"

namespace hearth {
namespace {

constexpr std::string_view kOpenPaths[] = {"/health",    "/v1/health",   "/models",
                                           "/v1/models", "/api/version", "/api/tags"};

// Desktop programs that draw their windows with a browser. No web page has such an origin.
constexpr std::string_view kDesktopSchemes[] = {"app://", "file://", "tauri://", "vscode-webview://", "vscode-file://"};

// Takes as long wherever the first difference is.
bool is_same_secret(std::string_view given, std::string_view secret) {
  size_t difference = given.size() ^ secret.size();
  for (size_t i = 0; i < given.size() && !secret.empty(); ++i) difference |= given[i] ^ secret[i % secret.size()];
  return difference == 0;
}

bool is_ipv4_address(std::string_view host) { return host.find_first_not_of("0123456789.") == std::string_view::npos; }

std::string_view without_scheme(std::string_view origin) {
  const size_t slashes = origin.find("://");
  return slashes == std::string_view::npos ? origin : origin.substr(slashes + 3);
}

std::string_view without_port(std::string_view authority) {
  const size_t last = authority.find_last_not_of("0123456789*");
  return last < authority.size() && authority[last] == ':' ? authority.substr(0, last) : authority;
}

// The first "*" of `pattern` stands for any text.
bool matches(std::string_view pattern, std::string_view text) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return pattern == text;
  return text.starts_with(pattern.substr(0, star)) && text.substr(star).ends_with(pattern.substr(star + 1));
}

// As a browser writes it: in lower case, without a last slash.
std::string as_origin(std::string_view listed) {
  return lower_case(listed.ends_with('/') ? listed.substr(0, listed.size() - 1) : listed);
}

bool is_allowed_origin(std::string_view origin, std::string_view host, const ServerSettings& settings) {
  if (origin.starts_with("http://") || origin.starts_with("https://")) {
    const std::string_view authority = without_scheme(origin);
    if (authority == host || is_loopback(without_port(authority))) return true;
  }
  return std::ranges::any_of(kDesktopSchemes, [&](std::string_view scheme) { return origin.starts_with(scheme); }) ||
         std::ranges::any_of(settings.cors_origins,
                             [&](const std::string& listed) { return matches(as_origin(listed), origin); });
}

// Nobody can register a name under .internal, which is where containers find their host.
bool is_allowed_host(std::string_view name, const ServerSettings& settings) {
  if (is_loopback(name) || is_ipv4_address(name) || name.starts_with('[') || name.ends_with(".internal")) return true;
  return std::ranges::any_of(settings.cors_origins, [&](const std::string& listed) {
    const std::string origin = as_origin(listed);
    return (origin == "*" || origin.starts_with("http")) && matches(without_port(without_scheme(origin)), name);
  });
}

}  // namespace

bool is_loopback(std::string_view host) {
  if (host.starts_with("::ffff:")) host.remove_prefix(7);  // an IPv4 client of an IPv6 socket
  return host == "localhost" || host.ends_with(".localhost") || host == "::1" || host == "[::1]" ||
         (host.starts_with("127.") && is_ipv4_address(host));
}

void check_origin_and_host(const HttpRequest& request, const ServerSettings& settings) {
  const std::string origin = lower_case(request.header("Origin")), host = lower_case(request.header("Host"));
  if (is_loopback(settings.http.host) && !is_allowed_host(without_port(host), settings)) {
    throw ApiError(403,
                   "the Host header does not name this machine; --cors-origins https://NAME allows a proxy's name");
  }
  if (!origin.empty() && !is_allowed_origin(origin, host, settings)) {
    throw ApiError(403, "requests from this origin are not allowed; --cors-origins can allow them");
  }
}

void check_key(const HttpRequest& request, const ServerSettings& settings) {
  if (settings.api_keys.empty() || (request.method == "GET" && std::ranges::count(kOpenPaths, request.path))) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string authorization = request.header("Authorization"), api_key = request.header("X-Api-Key");
  const bool has_bearer = lower_case(authorization.substr(0, kScheme.size())) == kScheme;
  const std::string bearer = has_bearer ? authorization.substr(kScheme.size()) : "";
  const bool known = std::ranges::any_of(settings.api_keys, [&](const std::string& key) {
    const std::string expected = as_received_in_header(key);
    return !key.empty() && (is_same_secret(bearer, expected) || is_same_secret(api_key, expected));
  });
  if (!known) throw ApiError(401, "Invalid API Key");
}

}  // namespace hearth
