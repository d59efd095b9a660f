#include "server/server.h"

#include <atomic>
#include <csignal>
#include <thread>

#include "base/log.h"
#include "server/access.h"
#include "server/api/routes.h"
#include "server/http.h"

namespace hearth {
namespace {

using namespace api;

struct Route {
  std::string_view method, path;
  HttpResponse (*handle)(const Call&);
  bool needs_key = true;
};

constexpr Route kRoutes[] = {
    {"GET", "/health", health, false},
    {"GET", "/v1/health", health, false},
    {"GET", "/models", list_models, false},
    {"GET", "/v1/models", list_models, false},
    {"POST", "/chat/completions", openai_chat},
    {"POST", "/v1/chat/completions", openai_chat},
    {"POST", "/v1/completions", openai_completion},
    {"POST", "/completion", native_completion},
    {"POST", "/completions", native_completion},
    {"POST", "/tokenize", tokenize},
    {"POST", "/detokenize", detokenize},
    {"POST", "/apply-template", apply_template},
};

std::atomic<bool> stopping;

class Router {
 public:
  explicit Router(const ServerSettings& settings) : settings_(settings) {}

  void open(ServedModel model) {
    model_ = std::move(model);
    ready_ = true;
  }

  HttpResponse respond(const HttpRequest& request) const {
    const std::string origin = request.header("Origin");
    if (!origin.empty() && !is_allowed_origin(origin, settings_)) {
      return error_response(403, "requests from this origin are not allowed; --cors-origins can allow them");
    }
    HttpResponse response = request.method == "OPTIONS" ? preflight(request) : route(request);
    if (!origin.empty()) response.headers.emplace_back("Access-Control-Allow-Origin", origin);
    response.headers.emplace_back("Vary", "Origin");
    return response;
  }

 private:
  static HttpResponse preflight(const HttpRequest& request) {
    return {.status = 204,
            .headers = {{"Access-Control-Allow-Methods", "GET, POST"},
                        {"Access-Control-Allow-Headers", request.header("Access-Control-Request-Headers")}}};
  }

  HttpResponse route(const HttpRequest& request) const {
    const std::string_view method = request.method == "HEAD" ? "GET" : std::string_view(request.method);
    for (const Route& route : kRoutes) {
      if (route.method != method || route.path != request.path) continue;
      if (route.needs_key && !has_valid_key(request, settings_)) return error_response(401, "Invalid API Key");
      if (!ready_) return error_response(503, "Loading model");
      try {
        return route.handle({request, model_, settings_, stopping});
      } catch (const std::exception& error) {
        return error_response(error);
      }
    }
    return error_response(404, "there is no route " + request.method + " " + request.path);
  }

  const ServerSettings& settings_;
  ServedModel model_;
  std::atomic<bool> ready_ = false;
};

}  // namespace

void serve(const ServerSettings& settings, const std::function<ServedModel()>& load) {
  stopping = false;
  Router router(settings);
  const HttpServer http(settings.host, settings.port,
                        {[&](const HttpRequest& request) { return router.respond(request); },
                         [](int status, std::string_view cause) { return error_response(status, cause); }});
  const bool ipv6 = settings.host.find(':') != std::string::npos;
  log_info("listening on http://{}:{}", ipv6 ? "[" + settings.host + "]" : settings.host, http.port());
  if (!is_loopback(settings.host) && settings.api_keys.empty()) {
    log_warning("anyone who can reach {} can use this server; --api-key restricts that", settings.host);
  }
  ServedModel model = load();
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int received) {
      stopping = true;
      std::signal(received, SIG_DFL);  // a second one ends the process at once
    });
  }
  router.open(std::move(model));
  log_info("the model is ready");
  while (!stopping) std::this_thread::sleep_for(std::chrono::milliseconds(100));  // a signal handler can wake nobody
}

}  // namespace hearth
