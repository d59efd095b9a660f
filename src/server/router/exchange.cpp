#include "server/router/exchange.h"

#include <curl/curl.h>

#include "server/errors.h"
#include "store/http.h"

namespace hearth {
namespace {

constexpr int kLookMilliseconds = 20;  // between looks at whether the client has hung up
constexpr long kConnectSeconds = 10;

// One transfer that its caller drives, so that the headers can go out before the body has come.
class Exchange {
 public:
  Exchange(const Endpoint& endpoint, const Outgoing& request, std::function<bool()> gives_up)
      : peer_(endpoint.socket.empty() ? endpoint.url : "the model's process"), gives_up_(std::move(gives_up)) {
    if (easy_ == nullptr || multi_ == nullptr) throw ApiError(503, "the server has no file descriptors left");
    for (const char* fixed : {"Expect:", "Content-Type: application/json"})
      headers_ = curl_slist_append(headers_, fixed);
    for (const std::string& header : request.headers) headers_ = curl_slist_append(headers_, header.c_str());
    curl_easy_setopt(easy_, CURLOPT_HTTPHEADER, headers_);
    curl_easy_setopt(easy_, CURLOPT_URL, (endpoint.url + request.target).c_str());
    curl_easy_setopt(easy_, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy_, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy_, CURLOPT_NOPROXY, "*");
    curl_easy_setopt(easy_, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy_, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    curl_easy_setopt(easy_, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy_, CURLOPT_WRITEDATA, &received_);
    curl_easy_setopt(easy_, CURLOPT_HEADERFUNCTION, note_header);
    curl_easy_setopt(easy_, CURLOPT_HEADERDATA, &has_head_);
    if (!endpoint.socket.empty()) curl_easy_setopt(easy_, CURLOPT_UNIX_SOCKET_PATH, endpoint.socket.c_str());
    if (const std::string bundle = endpoint.url.starts_with("https:") ? certificate_bundle() : ""; !bundle.empty()) {
      curl_easy_setopt(easy_, CURLOPT_CAINFO, bundle.c_str());
    }
    if (request.method == "HEAD") {
      curl_easy_setopt(easy_, CURLOPT_NOBODY, 1L);
    } else if (request.method != "GET") {
      curl_easy_setopt(easy_, CURLOPT_CUSTOMREQUEST, request.method.c_str());
      curl_easy_setopt(easy_, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
      curl_easy_setopt(easy_, CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
    }
    curl_multi_add_handle(multi_, easy_);
  }

  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  ~Exchange() {
    curl_multi_remove_handle(multi_, easy_);
    curl_easy_cleanup(easy_);
    curl_multi_cleanup(multi_);
    curl_slist_free_all(headers_);
  }

  void await_head() {
    while (!has_head_ && is_open_) advance();
  }

  // Gives the body to `take` as it comes, for as long as that wants more.
  void pour(const Send& take) {
    while ((received_.empty() || take(std::exchange(received_, {}))) && is_open_) advance();
  }

  int status() const {
    long status = 0;
    curl_easy_getinfo(easy_, CURLINFO_RESPONSE_CODE, &status);
    return static_cast<int>(status);
  }

  std::string header(const char* name) const {
    curl_header* found = nullptr;
    return curl_easy_header(easy_, name, 0, CURLH_HEADER, -1, &found) == CURLHE_OK ? found->value : "";
  }

 private:
  static size_t receive(char* bytes, size_t /*one*/, size_t count, void* received) {
    static_cast<std::string*>(received)->append(bytes, count);
    return count;
  }

  static size_t note_header(char* bytes, size_t /*one*/, size_t count, void* has_head) {
    *static_cast<bool*>(has_head) |= std::string_view(bytes, count) == "\r\n";
    return count;
  }

  void advance() {
    int ready = 0, running = 0;
    curl_multi_poll(multi_, nullptr, 0, kLookMilliseconds, &ready);
    if (gives_up_()) throw ApiError(503, "the request was cancelled");
    curl_multi_perform(multi_, &running);
    if (running != 0) return;
    is_open_ = false;
    const CURLMsg* end = curl_multi_info_read(multi_, &running);
    if (end == nullptr || end->data.result == CURLE_OK) return;
    throw ApiError(502, peer_ + " gave no whole answer: " + curl_easy_strerror(end->data.result));
  }

  std::string peer_;
  std::function<bool()> gives_up_;
  CURL* easy_ = curl_easy_init();
  CURLM* multi_ = curl_multi_init();
  curl_slist* headers_ = nullptr;
  std::string received_;
  bool has_head_ = false;
  bool is_open_ = true;
};

}  // namespace

HttpResponse relay(const Endpoint& endpoint, const Outgoing& request, const std::function<bool()>& gives_up) {
  const auto exchange = std::make_shared<Exchange>(endpoint, request, gives_up);
  exchange->await_head();
  HttpResponse response{.status = exchange->status(), .content_type = exchange->header("Content-Type")};
  if (response.status == 200 && exchange->header("Transfer-Encoding") == "chunked") {
    response.stream = [exchange, protocol = protocol_of(request.target)](const Send& send) {
      try {
        exchange->pour(send);
      } catch (const std::exception& error) {
        send(stream_error(protocol, error));
      }
    };
  } else {
    exchange->pour([&](std::string_view bytes) { return response.body += bytes, true; });
  }
  return response;
}

}  // namespace hearth
