#include "server/http.h"

#define CPPHTTPLIB_LISTEN_BACKLOG 1024  // the default of 5 delays a burst of clients by a second
#include <httplib.h>

#include <thread>

#include "base/error.h"

namespace hearth {
namespace {

constexpr size_t kStandingThreads = 64;
constexpr size_t kMaxThreads = 640;            // more than the engine queues, so that /health answers under any load
constexpr const char* kAnyPath = "/.{0,200}";  // bounded, because std::regex recurses on each character

void write_response(HttpResponse from, httplib::Response& to) {
  to.status = from.status;
  for (const auto& [name, value] : from.headers) to.set_header(name, value);
  if (!from.body.empty()) to.set_content(std::move(from.body), "application/json; charset=utf-8");
  if (!from.stream) return;
  to.set_header("Cache-Control", "no-cache");
  to.set_header("X-Accel-Buffering", "no");  // or nginx holds the events back
  to.set_chunked_content_provider(
      "text/event-stream", [stream = std::move(from.stream)](size_t, httplib::DataSink& sink) {
        stream([&](std::string_view bytes) { return bytes.empty() || sink.write(bytes.data(), bytes.size()); });
        sink.done();
        return true;
      });
}

}  // namespace

struct HttpServer::State {
  void respond(const httplib::Request& request, std::string body, httplib::Response& response) const {
    const auto header = [&](const char* name) { return request.get_header_value(name); };
    write_response(
        handlers.respond({request.method, request.path, std::move(body), header, request.is_connection_closed}),
        response);
  }

  // Reading the body here keeps the library from parsing it as a form, which is what `curl -d` calls it.
  void respond_to_post(const httplib::Request& request, httplib::Response& response,
                       const httplib::ContentReader& read) const {
    std::string body;
    const auto append = [&](const char* data, size_t size) { return body.append(data, size), true; };
    if (!request.is_multipart_form_data() && read(append)) return respond(request, std::move(body), response);
    if (response.status < 400) response.status = 400;
  }

  void explain(httplib::Response& response) const {
    const std::string cause = response.status == 413
                                  ? "the request's body is larger than " + std::to_string(kMaxBodyBytes) + " bytes"
                                  : httplib::status_message(response.status);
    if (response.body.empty()) write_response(handlers.refuse(response.status, cause), response);
  }

  HttpHandlers handlers;
  httplib::Server server;
  int port = 0;
  std::thread listener;
};

HttpServer::HttpServer(const std::string& host, int port, HttpHandlers handlers)
    : state_(std::make_unique<State>(std::move(handlers))) {
  State* state = state_.get();
  httplib::Server& server = state->server;
  const auto bodiless = [state](const httplib::Request& in, httplib::Response& out) { state->respond(in, {}, out); };
  server.Get(kAnyPath, bodiless).Options(kAnyPath, bodiless);
  server.Post(kAnyPath, [state](const httplib::Request& in, httplib::Response& out,
                                const httplib::ContentReader& read) { state->respond_to_post(in, out, read); });
  server.set_error_handler([state](const httplib::Request&, httplib::Response& out) { state->explain(out); });
  server.set_payload_max_length(kMaxBodyBytes).set_tcp_nodelay(true);
  server.new_task_queue = [] { return new httplib::ThreadPool(kStandingThreads, kMaxThreads); };
  // The library's default, SO_REUSEPORT, would let two servers share a port and its requests.
  server.set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });

  state->port = port == 0 ? server.bind_to_any_port(host) : server.bind_to_port(host, port) ? port : -1;
  if (state->port < 0)
    fail("cannot listen on {} port {}: the port is in use or the address is not this machine's", host, port);
  state->listener = std::thread([state] { state->server.listen_after_bind(); });
  server.wait_until_ready();
}

HttpServer::~HttpServer() {
  state_->server.stop();
  state_->listener.join();
}

int HttpServer::port() const { return state_->port; }

}  // namespace hearth
