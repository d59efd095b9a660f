#pragma once

#include <string_view>

#include "server/http.h"
#include "server/server.h"

// Who may use the server.
namespace hearth {

bool is_loopback(std::string_view host);

// Any web page can make a browser send requests to this machine; the Origin header says which page did.
bool is_allowed_origin(std::string_view origin, const ServerSettings& settings);

bool has_valid_key(const HttpRequest& request, const ServerSettings& settings);  // true if no key is set

}  // namespace hearth
