#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace hearth {

struct HttpReply {
  long status = 0;
  std::string fault;      // why the transfer broke off, or empty
  std::string next_page;  // from a Link header
  std::string complaint;  // the start of the body of a refusal
  int retry_after = 0;    // seconds

  bool ok() const { return fault.empty() && (status == 200 || status == 206); }
  bool server_is_busy() const { return status == 429 || status >= 500; }
  // Sleeps as long as the server asked, within reason, and longer after each failure.
  void back_off(int failures) const;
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

  explicit HttpClient(const std::string& bearer_token, const std::string& accepted_type = "*/*");

  // A server may ignore the range and start from 0. Gives up when nothing arrives for `patience` seconds.
  HttpReply get(const std::string& url, Range range, long patience, const Sink& sink);

  // For a document of up to 32 MiB. Tries again while the server is busy.
  HttpReply get_page(const std::string& url, long patience, std::string& body);

  // Sends a JSON document, and is otherwise as get().
  HttpReply post(const std::string& url, const std::string& json, long patience, const Sink& sink);

 private:
  HttpReply perform(const std::string& url, size_t first_byte, long patience, const Sink& sink);

  std::unique_ptr<void, void (*)(void*)> headers_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

// The file of trusted certificates, or empty.
std::string certificate_bundle();

// Percent-encodes all but the slashes.
std::string url_path(std::string_view path);

}  // namespace hearth
