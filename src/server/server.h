#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/http.h"

namespace hearth {

constexpr size_t kMaxBodyBytes = size_t{32} << 20;

struct ServerSettings {
  HttpSettings http;
  std::vector<std::string> api_keys;      // if there are any, a request needs one
  std::vector<std::string> cors_origins;  // allowed beside local ones; "*" stands for any text
  int ping_seconds = 10;                  // of silence in a stream; 0: no pings
  bool has_page = true;
  std::string page_folder;         // if set, its files take the place of the built-in page
  std::function<void()> on_ready;  // if set, called once requests are answered
};

// Answers the requests that have passed the access checks, on many threads. What it throws becomes an error in the
// shape of the path's protocol. It outlives the streams that it returns. The body has been read, except under
// /api/blobs/, where it may be of any size.
using Service = std::function<HttpResponse(const HttpRequest&)>;

// Opens the port, answers 503 while `start` runs on this thread, and then serves until SIGINT or SIGTERM. Throws what
// `start` throws, and Error if the port cannot be opened. Unless the handlers return and the service is destroyed
// within three seconds of the signal, the process exits at once, with status 0.
void serve(const ServerSettings& settings, const std::function<Service()>& start);

// True from the signal on. Whatever waits must look at this several times a second.
bool is_stopping();

}  // namespace hearth
