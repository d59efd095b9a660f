#include "store/http.h"

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <filesystem>
#include <thread>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/error.h"

namespace hearth {
namespace {

struct Transfer {
  CURL* curl;
  const HttpCall& call;
  const HttpClient::Sink& sink;
  size_t first_byte;
  size_t received = 0;
  std::string complaint;
  bool had_enough = false;   // of the complaint
  std::exception_ptr error;  // must not unwind through libcurl
};

long status_of(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

size_t receive(char* bytes, size_t /*one*/, size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  const long status = status_of(transfer.curl);
  if (status / 100 != 2) {
    constexpr size_t kLongestComplaint = 4096;
    transfer.had_enough = transfer.complaint.append(bytes, count).size() > kLongestComplaint;
    return transfer.had_enough ? 0 : count;
  }
  try {
    if (transfer.sink) transfer.sink((status == 206 ? transfer.first_byte : 0) + transfer.received, {bytes, count});
  } catch (...) {
    transfer.error = std::current_exception();
    return 0;
  }
  transfer.received += count;
  return count;
}

int note_progress(void* context, curl_off_t /*to_get*/, curl_off_t /*got*/, curl_off_t /*to_send*/, curl_off_t sent) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    transfer.call.on_progress(sent);
  } catch (...) {
    transfer.error = std::current_exception();
  }
  return transfer.error ? 1 : 0;
}

// The Hugging Face hub says when it will answer again in a header such as RateLimit: "api";r=0;t=55.
int seconds_to_wait(CURL* curl, const HttpReply& reply) {
  curl_off_t seconds = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds);
  if (seconds == 0 && reply.status == 429) {
    seconds = std::strtol(text_between(reply.header("ratelimit"), "t=", ";").c_str(), nullptr, 10);
  }
  return static_cast<int>(std::clamp<curl_off_t>(seconds, 0, 60));
}

}  // namespace

// A libcurl from conda knows only the certificates of its own environment, which lack those that a site adds.
std::string certificate_bundle() {
  std::string named = first_variable({"SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"});
  if (!named.empty()) return named;
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                           "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    if (std::filesystem::exists(path)) return path;
  }
  return {};
}

void HttpReply::back_off(int failures) const {
  constexpr std::chrono::milliseconds kFirstWait(250);
  std::this_thread::sleep_for(std::chrono::seconds(retry_after) + kFirstWait * failures * failures);
}

HttpClient::HttpClient(const std::string& bearer_token, std::vector<std::string> headers)
    : headers_(std::move(headers)), curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  if (curl == nullptr) fail("libcurl failed to start");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "hearth");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, note_progress);
  if (const std::string bundle = certificate_bundle(); !bundle.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
  }
  if (!bearer_token.empty()) use_token(bearer_token);
}

void HttpClient::use_token(const std::string& bearer_token) {
  if (!std::ranges::all_of(bearer_token, [](char c) { return c > ' ' && c <= '~'; })) {
    fail("the token holds a blank or an unprintable character");
  }
  curl_easy_setopt(curl_.get(), CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  curl_easy_setopt(curl_.get(), CURLOPT_XOAUTH2_BEARER, bearer_token.c_str());
}

HttpReply HttpClient::get(const std::string& url, Range range, long patience, const Sink& sink) {
  return perform({"GET", url}, range, patience, sink);
}

HttpReply HttpClient::post(const std::string& url, const std::string& json, long patience, const Sink& sink) {
  return perform({"POST", url, {"Content-Type: application/json"}, json}, {}, patience, sink);
}

HttpReply HttpClient::send(const HttpCall& call, long patience) { return perform(call, {}, patience, {}); }

HttpReply HttpClient::perform(const HttpCall& call, Range range, long patience, const Sink& sink) {
  CURL* curl = curl_.get();
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(nullptr, curl_slist_free_all);
  for (const std::vector<std::string>& lines : {headers_, call.headers}) {
    for (const std::string& line : lines) headers.reset(curl_slist_append(headers.release(), line.c_str()));
  }
  const bool is_head = call.method == "HEAD";
  curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
  curl_easy_setopt(curl, CURLOPT_NOBODY, is_head ? 1L : 0L);
  if (call.method != "GET" && !is_head) {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body.size()));
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call.body.empty() ? "" : call.body.data());
  }
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call.method == "POST" ? nullptr : call.method.c_str());
  const std::string bytes = fmt::format("{}-{}", range.first, range.end == 0 ? "" : std::to_string(range.end - 1));
  curl_easy_setopt(curl, CURLOPT_RANGE, bytes == "0-" ? nullptr : bytes.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_URL, call.url.c_str());
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, sink || is_head ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, call.url.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, patience);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, patience);

  Transfer transfer{curl, call, sink, range.first};
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, call.on_progress ? 0L : 1L);
  const CURLcode result = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 1L);
  if (transfer.error) std::rethrow_exception(transfer.error);

  HttpReply reply{.status = status_of(curl), .complaint = transfer.complaint};
  if (result != CURLE_OK && !transfer.had_enough) reply.fault = curl_easy_strerror(result);
  for (curl_header* each = nullptr; (each = curl_easy_nextheader(curl, CURLH_HEADER, -1, each)) != nullptr;) {
    reply.headers.try_emplace(lower_case(each->name), each->value);
  }
  reply.retry_after = seconds_to_wait(curl, reply);
  return reply;
}

HttpReply HttpClient::get_page(const std::string& url, long patience, std::string& body,
                               const std::vector<std::string>& headers) {
  constexpr size_t kMostBytes = 32 << 20;
  constexpr int kTries = 3;
  for (int failures = 1;; ++failures) {
    body.clear();
    HttpReply reply = perform({"GET", url, headers}, {}, patience, [&](size_t, std::string_view bytes) {
      body += bytes;
      if (body.size() > kMostBytes) fail("{} sent over {} MiB", url, kMostBytes >> 20);
    });
    if (failures == kTries || !reply.server_is_busy()) return reply;
    reply.back_off(failures);
  }
}

std::string text_between(std::string_view text, std::string_view before, std::string_view after) {
  const size_t start = text.find(before);
  if (start == text.npos) return {};
  text.remove_prefix(start + before.size());
  return std::string(text.substr(0, text.find(after)));
}

std::string url_path(std::string_view path) {
  std::string encoded;
  for (const unsigned char c : path) {
    const bool plain = c < 128 && (std::isalnum(c) != 0 ||
                                   std::string_view("/-._~").find(static_cast<char>(c)) != std::string_view::npos);
    encoded += plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return encoded;
}

}  // namespace hearth
