#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// The only part of the program that knows cpp-httplib.
namespace hearth {

constexpr size_t kMaxBodyBytes = size_t{32} << 20;

struct HttpRequest {
  std::string method, path, body;
  std::function<std::string(const char* name)> header;  // empty if there is none
  std::function<bool()> hung_up;                        // costs a system call
};

using Send = std::function<bool(std::string_view bytes)>;  // false once the client is gone

struct HttpResponse {
  int status = 200;
  std::string body;                         // JSON
  std::function<void(const Send&)> stream;  // if set, writes server-sent events in place of a body
  std::vector<std::pair<std::string, std::string>> headers;
};

// Neither may throw.
struct HttpHandlers {
  std::function<HttpResponse(const HttpRequest&)> respond;
  std::function<HttpResponse(int status, std::string_view cause)> refuse;  // for what is wrong below the API
};

// Listens from construction to destruction, with a thread for each connection.
class HttpServer {
 public:
  HttpServer(const std::string& host, int port, HttpHandlers handlers);
  ~HttpServer();  // waits for the handlers to return

  int port() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hearth
