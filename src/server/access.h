#pragma once

#include <string_view>

#include "server/http.h"
#include "server/server.h"

// Who may use the server.
namespace hearth {

bool is_loopback(std::string_view host);

inline bool is_local_client(const HttpRequest& request) {
  return request.client.empty() || is_loopback(request.client);
}

// Any web page can make a browser send requests to this machine; the Origin header says which page did. A page whose
// own name was made to resolve to this machine passes as the server's own, but that name is in the Host header.
// Throws a 403 for either.
void check_origin_and_host(const HttpRequest& request, const ServerSettings& settings);

// Throws a 401 if keys are set and the request has none of them. Health, version and model lists need none.
void check_key(const HttpRequest& request, const ServerSettings& settings);

}  // namespace hearth
