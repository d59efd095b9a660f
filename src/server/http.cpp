#include "server/http.h"

#define CPPHTTPLIB_OPENSSL_SUPPORT
#define CPPHTTPLIB_LISTEN_BACKLOG 1024  // the default of 5 delays a burst of clients by a second
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 100000  // each look takes a core from the engine
#define CPPHTTPLIB_HEADER_MAX_LENGTH 32768      // a browser sends the cookies of every program on localhost
#define CPPHTTPLIB_ALLOW_LF_AS_LINE_TERMINATOR  // or a client that speaks TLS to a plain port waits for the timeout
#include <fmt/format.h>
#include <httplib.h>
#include <sys/resource.h>

#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/log.h"

namespace hearth {
namespace {

constexpr size_t kLongestPath = 1000;  // std::regex recurses on each character
constexpr const char* kAnyPath = "[\\s\\S]*";
// Longer than clients keep an idle connection, or a request could cross the closing of its own.
constexpr int kKeepAliveSeconds = 120;

// The library's pool can leave a connection of a burst waiting behind streams that last for minutes.
class ThreadForEach : public httplib::TaskQueue {
 public:
  bool enqueue(std::function<void()> task) override {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [&] { return running_ < kMaxConnections; });
    try {
      std::thread([this, task = std::move(task)] {
        task();
        const std::scoped_lock held(mutex_);
        --running_;
        ended_.notify_one();
      }).detach();
    } catch (const std::system_error&) {
      return false;
    }
    ++running_;
    return true;
  }

  void shutdown() override {
    std::unique_lock lock(mutex_);
    ended_.wait(lock, [&] { return running_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable ended_;
  int running_ = 0;
};

// A stream keeps `lease` until it has ended. HTTP/1.0 has no chunks, so there the closing of the connection ends it.
void write_response(HttpResponse from, httplib::Response& to, bool in_chunks, const std::shared_ptr<void>& lease) {
  to.status = from.status;
  for (const auto& [name, value] : from.headers) to.set_header(name, value);
  if (!from.body.empty()) to.set_content(std::move(from.body), from.content_type);
  if (!from.stream) return;
  to.set_header("Cache-Control", "no-cache");
  to.set_header("X-Accel-Buffering", "no");  // or nginx holds the events back
  auto provide = [in_chunks, lease, stream = std::move(from.stream)](size_t, httplib::DataSink& sink) {
    stream([&](std::string_view bytes) { return bytes.empty() || sink.write(bytes.data(), bytes.size()); });
    sink.done();
    return in_chunks;
  };
  in_chunks ? to.set_chunked_content_provider(from.content_type, std::move(provide))
            : to.set_content_provider(from.content_type, std::move(provide));
}

// The library would read on after a request that it cannot parse, and take each further line for another. Only a
// provider that fails makes it close the connection.
void write_last_response(const HttpResponse& from, httplib::Response& to) {
  to.set_content_provider(from.body.size(), from.content_type,
                          [body = from.body](size_t, size_t, httplib::DataSink& sink) {
                            sink.write(body.data(), body.size());
                            return false;
                          });
}

// The library looks for the end of the bytes, which it never finds behind a TLS client's last, unread message.
std::function<bool()> hang_up_check(const httplib::Request& request) {
  if (!request.ssl) return request.is_connection_closed;
  return [socket = SSL_get_fd(static_cast<const SSL*>(request.ssl))] {
    pollfd closed{.fd = socket, .events = POLLRDHUP};
    return poll(&closed, 1, 0) > 0;
  };
}

// The usual limit of 1,024 is too low for kMaxConnections, and at the limit the library spins.
void allow_more_open_files() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

std::unique_ptr<httplib::Server> new_server(const HttpSettings& settings) {
  const std::string &key = settings.tls_key_file, &certificate = settings.tls_certificate_file;
  if (key.empty() && certificate.empty()) return std::make_unique<httplib::Server>();
  if (key.empty() || certificate.empty()) fail("TLS needs both --ssl-key-file and --ssl-cert-file");
  auto server = std::make_unique<httplib::SSLServer>(certificate.c_str(), key.c_str());
  if (!server->is_valid()) fail("'{}' and '{}' are not a certificate and its key in PEM form", certificate, key);
  return server;
}

// The file of a server that was killed would keep every later one from starting.
void remove_dead_socket(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_socket(path, ignored) || path.size() >= sizeof sockaddr_un::sun_path) return;
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, path.size());
  const int probe = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(probe, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 && errno == ECONNREFUSED) {
    std::filesystem::remove(path, ignored);
  }
  close(probe);
}

// Returns the URL.
std::string bind_server(httplib::Server& server, const HttpSettings& settings) {
  const std::string& host = settings.host;
  if (settings.is_unix_socket()) {
    remove_dead_socket(host);
    if (server.set_address_family(AF_UNIX).bind_to_port(host, 1)) return "unix://" + host;
    fail("cannot listen on the socket '{}': it is in use, its path is too long, or its folder cannot be written", host);
  }
  // The library's default, SO_REUSEPORT, would let two servers share a port and its requests.
  server.set_socket_options([](socket_t socket) { httplib::set_socket_opt(socket, SOL_SOCKET, SO_REUSEADDR, 1); });
  server.set_tcp_nodelay(true);
  int port = settings.port;
  if (port == 0 ? (port = server.bind_to_any_port(host)) < 0 : !server.bind_to_port(host, port)) {
    fail("cannot listen on {} port {}: the port is in use or the address is not this machine's", host, settings.port);
  }
  return fmt::format("{}://{}:{}", settings.tls_key_file.empty() ? "http" : "https",
                     host.find(':') == std::string::npos ? host : "[" + host + "]", port);
}

}  // namespace

struct HttpServer::State {
  bool is_under_prefix(const std::string& path) const { return (path + "/").starts_with(settings.path_prefix + "/"); }

  HttpRequest translate(const httplib::Request& request) const {
    const std::string path = request.path.substr(is_under_prefix(request.path) ? settings.path_prefix.size() : 0);
    const size_t mark = request.target.find('?');
    return {.method = request.method == "HEAD" ? "GET" : request.method,
            .path = path.empty() ? "/" : path,
            .query = mark == std::string::npos ? "" : request.target.substr(mark + 1),
            .client = request.remote_addr,
            .header = [&](const char* name) { return request.get_header_value(name); },
            .parameter = [&](const char* name) { return request.get_param_value(name); },
            .hung_up = hang_up_check(request)};
  }

  // Reading the body here keeps the library from parsing it as a form, which is what `curl -d` calls it.
  void respond(const httplib::Request& in, httplib::Response& out, const httplib::ContentReader* read) const {
    if (!is_under_prefix(in.path)) {
      out.status = 404;
      return;
    }
    HttpRequest request = translate(in);
    request.read_body = [&](const Send& take) {
      if (!read) return true;
      return !in.is_multipart_form_data() && (*read)([&](const char* data, size_t size) { return take({data, size}); });
    };
    const std::shared_ptr<void> lease = leases;
    write_response(handlers.respond(request), out, in.version != "HTTP/1.0", lease);
  }

  void explain(const httplib::Request& in, httplib::Response& out) const {
    if (!out.body.empty() || out.content_provider_) return;
    const char* cause = out.status == 400
                            ? "the request is no valid HTTP/1.1, or has over 100 headers or one over 32 KiB"
                            : httplib::status_message(out.status);
    write_last_response(handlers.refuse(translate(in), out.status, cause), out);
  }

  HttpSettings settings;
  HttpHandlers handlers;
  std::unique_ptr<httplib::Server> server;
  std::string url;
  std::thread listener;
  const std::shared_ptr<void> leases = std::make_shared<char>();  // shared with each response in the making
};

HttpServer::HttpServer(const HttpSettings& settings, HttpHandlers handlers)
    : state_(std::make_unique<State>(settings, std::move(handlers), new_server(settings))) {
  using httplib::Request, httplib::Response;
  State* state = state_.get();
  httplib::Server& server = *state->server;
  // The library would read any other request's body into memory, whatever its size.
  server.set_pre_routing_handler([state](const Request& in, Response& out) {
    auto& mended = const_cast<Request&>(in);
    mended.ranges.clear();  // they are never served, yet it would refuse a stream for being shorter
    // After a POST or DELETE without a length, it would take the connection's next request for the body.
    if (!in.has_header("Content-Length") && !in.has_header("Transfer-Encoding")) {
      mended.set_header("Content-Length", "0");
    }
    if ((in.method == "POST" || in.method == "DELETE") && in.path.size() <= kLongestPath)
      return httplib::Server::HandlerResponse::Unhandled;
    state->respond(in, out, nullptr);
    return httplib::Server::HandlerResponse::Handled;
  });
  const httplib::Server::HandlerWithContentReader with_body =
      [state](const Request& in, Response& out, const httplib::ContentReader& read) { state->respond(in, out, &read); };
  server.Post(kAnyPath, with_body).Delete(kAnyPath, with_body);
  server.set_error_handler([state](const Request& in, Response& out) { state->explain(in, out); });
  server.set_payload_max_length(std::numeric_limits<size_t>::max());  // the handler has its own limits
  server.set_read_timeout(settings.timeout_seconds).set_write_timeout(settings.timeout_seconds);
  server.set_keep_alive_timeout(std::min(kKeepAliveSeconds, settings.timeout_seconds))
      .set_keep_alive_max_count(1'000'000);
  server.new_task_queue = [] { return new ThreadForEach; };

  allow_more_open_files();
  state->url = bind_server(server, settings);
  state->listener = std::thread([state] {
    if (state->server->listen_after_bind()) return;
    // It has closed the port and served the open connections. Whoever started the server must learn of that.
    log_error("the system has no resources left to accept connections");
    std::_Exit(1);
  });
  server.wait_until_ready();
}

HttpServer::~HttpServer() {
  // Once stopped, the library cuts off a stream that has its headers and has not begun.
  while (state_->leases.use_count() > 1) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  state_->server->stop();
  if (std::error_code ignored; state_->settings.is_unix_socket())
    std::filesystem::remove(state_->settings.host, ignored);
  state_->listener.join();
}

const std::string& HttpServer::url() const { return state_->url; }

std::string as_received_in_header(const std::string& sent) { return httplib::decode_path_component(sent); }

}  // namespace hearth
