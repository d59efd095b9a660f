#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// The only part of the program that knows cpp-httplib.
namespace hearth {

constexpr int kMaxConnections = 1000;  // more than the engine queues, so that /health answers under any load

constexpr const char* kJsonType = "application/json; charset=utf-8";
constexpr const char* kEventStreamType = "text/event-stream";
constexpr const char* kJsonLinesType = "application/x-ndjson";

struct HttpSettings {
  std::string host = "127.0.0.1";  // one that ends in ".sock" is the path of a Unix socket
  int port = 8080;                 // 0: any free one
  std::string path_prefix;         // such as "/llm"; every route lies under it
  std::string tls_key_file, tls_certificate_file;
  int timeout_seconds = 3600;  // for a client that neither sends nor reads

  bool is_unix_socket() const { return host.ends_with(".sock"); }
};

using Send = std::function<bool(std::string_view bytes)>;  // false once the other end wants no more

struct HttpRequest {
  std::string method;                                      // "GET" for HEAD too
  std::string path;                                        // decoded, without the prefix
  std::string query;                                       // as it came, without the "?"
  std::string body;                                        // whoever calls read_body() may keep it here
  std::string client;                                      // its IP address; empty on a Unix socket
  std::function<std::string(const char* name)> header;     // empty if there is none
  std::function<std::string(const char* name)> parameter;  // of the query; likewise
  std::function<bool()> hung_up;                           // costs a system call; a stream may keep a copy
  std::function<bool(const Send& take)> read_body;         // once; says whether all of it came and was taken
};

// What HttpRequest::header gives for a value that was sent: the library takes "%41" for "A".
std::string as_received_in_header(const std::string& sent);

struct HttpResponse {
  int status = 200;
  std::string body;
  std::string content_type = kJsonType;
  std::function<void(const Send&)> stream;  // if set, writes the body once the headers have gone; must not throw
  std::vector<std::pair<std::string, std::string>> headers;
};

// Neither may throw.
struct HttpHandlers {
  std::function<HttpResponse(HttpRequest&)> respond;
  std::function<HttpResponse(const HttpRequest&, int status, std::string_view cause)> refuse;  // faults below the API
};

// Listens from construction to destruction, with a thread for each connection.
class HttpServer {
 public:
  HttpServer(const HttpSettings& settings, HttpHandlers handlers);
  ~HttpServer();  // waits for the handlers to return

  const std::string& url() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hearth
