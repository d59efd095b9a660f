#include "server/server.h"

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/log.h"
#include "server/access.h"
#include "server/errors.h"
#include "server/page.h"

namespace hearth {
namespace {

using namespace std::chrono_literals;

// A client that has stalled, or a long step, holds the process no longer. Giving back a large model's memory takes time
// too, and all must be over in five seconds.
constexpr auto kTimeToStop = 3s;

std::atomic<bool> stopping, serving;

void on_signal(int) {
  if (stopping.exchange(true) || !serving) std::_Exit(0);  // a second signal, or nothing to finish
}

HttpResponse preflight(const HttpRequest& request) {
  return {.headers = {{"Access-Control-Allow-Methods", "GET, POST, DELETE"},
                      {"Access-Control-Allow-Headers", request.header("Access-Control-Request-Headers")},
                      {"Access-Control-Max-Age", "600"}}};
}

void read_body(HttpRequest& request) {
  bool fits = std::strtoull(request.header("Content-Length").c_str(), nullptr, 10) <= kMaxBodyBytes;
  const bool whole = fits && request.read_body([&](std::string_view bytes) {
    fits = request.body.size() + bytes.size() <= kMaxBodyBytes;
    if (fits) request.body += bytes;
    return fits;
  });
  if (!fits) throw ApiError(413, "the request's body is larger than " + std::to_string(kMaxBodyBytes) + " bytes");
  if (!whole) fail("the request's body is cut short, compressed or a form; it must be plain JSON");
}

// What every request passes on its way to the service.
class Gate {
 public:
  explicit Gate(const ServerSettings& settings) : settings_(settings) {}

  void open(Service service) {
    service_ = std::move(service);
    serving = true;
  }

  HttpResponse respond(HttpRequest& request) const {
    std::string allowed_origin;
    HttpResponse response;
    try {
      check_origin_and_host(request, settings_);
      allowed_origin = request.header("Origin");
      response = admit(request);
    } catch (const std::exception& error) {
      response = error_response(protocol_of(request.path), error);
    }
    if (!allowed_origin.empty()) response.headers.emplace_back("Access-Control-Allow-Origin", allowed_origin);
    response.headers.emplace_back("Vary", "Origin");
    return response;
  }

 private:
  HttpResponse admit(HttpRequest& request) const {
    if (request.method == "OPTIONS") return preflight(request);
    if (std::optional<HttpResponse> file = page_file(request, settings_)) return std::move(*file);
    if (request.method == "GET" && request.path == "/") {
      return {.body = "Ollama is running", .content_type = "text/plain; charset=utf-8"};  // what its clients probe for
    }
    check_key(request, settings_);
    if (settings_.has_page && request.method == "POST" && request.path == kMarkdownPath) {
      read_body(request);
      return render_markdown(request);
    }
    if (stopping) throw ApiError(503, "the server is shutting down");
    if (!serving) throw ApiError(503, "Loading model");
    if (!request.path.starts_with("/api/blobs/")) read_body(request);
    return service_(request);
  }

  const ServerSettings& settings_;
  Service service_;
};

}  // namespace

void serve(const ServerSettings& settings, const std::function<Service()>& start) {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, on_signal);
  Gate gate(settings);
  const HttpServer http(settings.http, {[&](HttpRequest& request) { return gate.respond(request); },
                                        [](const HttpRequest& request, int status, std::string_view cause) {
                                          return error_response(protocol_of(request.path),
                                                                ApiError(status, std::string(cause)));
                                        }});
  log_info("listening on {}", http.url());
  if (!is_loopback(settings.http.host) && !settings.http.is_unix_socket() && settings.api_keys.empty()) {
    log_warning("anyone who can reach {} can use this server; --api-key restricts that", settings.http.host);
  }
  gate.open(start());
  log_info("the server is ready");
  if (settings.on_ready) settings.on_ready();
  while (!stopping) std::this_thread::sleep_for(50ms);  // a signal handler can wake nobody
  std::thread([] {
    std::this_thread::sleep_for(kTimeToStop);
    std::_Exit(0);
  }).detach();
}

bool is_stopping() { return stopping; }

}  // namespace hearth
