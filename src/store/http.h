#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace hearth {

struct HttpReply {
  long status = 0;
  std::string fault;                           // why the transfer broke off, or empty
  std::string complaint;                       // the start of the body of a refusal
  std::map<std::string, std::string> headers;  // by their names in lower case
  int retry_after = 0;                         // seconds

  bool ok() const { return fault.empty() && status / 100 == 2; }
  bool server_is_busy() const { return status == 408 || status == 429 || status >= 500; }
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
  // Sleeps as long as the server asked, within reason, and longer after each failure.
  void back_off(int failures) const;
};

// A request other than a GET.
struct HttpCall {
  std::string method, url;
  std::vector<std::string> headers;
  std::string_view body;
  std::function<void(size_t sent)> on_progress;  // may throw
};

// Requests over a connection that is kept. Redirects are followed; the token never follows one to another host.
class HttpClient {
 public:
  // Takes the body of a successful reply piece by piece, each with its position in the resource. May throw.
  using Sink = std::function<void(size_t position, std::string_view bytes)>;

  struct Range {
    size_t first = 0;
    size_t end = 0;  // 0: to the end
  };

  // `headers` go with every request.
  explicit HttpClient(const std::string& bearer_token, std::vector<std::string> headers = {});

  void use_token(const std::string& bearer_token);

  // A server may ignore the range and start from 0. Gives up when nothing arrives for `patience` seconds.
  HttpReply get(const std::string& url, Range range, long patience, const Sink& sink);

  // For a document of up to 32 MiB. Tries again while the server is busy.
  HttpReply get_page(const std::string& url, long patience, std::string& body,
                     const std::vector<std::string>& headers = {});

  // Sends a JSON document, and is otherwise as get().
  HttpReply post(const std::string& url, const std::string& json, long patience, const Sink& sink);

  // Follows a redirect only for a HEAD, and drops the body of a successful reply.
  HttpReply send(const HttpCall& call, long patience);

 private:
  HttpReply perform(const HttpCall& call, Range range, long patience, const Sink& sink);

  std::vector<std::string> headers_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// The file of trusted certificates, or empty.
std::string certificate_bundle();

// Percent-encodes all but the slashes.
std::string url_path(std::string_view path);

// The text after the first `before` and up to the next `after`, or the end. Empty if there is no `before`.
std::string text_between(std::string_view text, std::string_view before, std::string_view after);

}  // namespace hearth
