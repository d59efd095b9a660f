#include "store/http.h"
#include <chrono>

#include <curl/curl.h>
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <thread>

#include "base/environment.h"
#include "base/error.h"

namespace hearth {
namespace {

struct Transfer {
  CURL* curl;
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
  if (status != 200 && status != 206) {
    constexpr size_t kLongestComplaint = 4096;
    transfer.had_enough = transfer.complaint.append(bytes, count).size() > kLongestComplaint;
    return transfer.had_enough ? 0 : count;
  }
  try {
    transfer.sink((status == 206 ? transfer.first_byte : 0) + transfer.received, {bytes, count});
  } catch (...) {
    transfer.error = std::current_exception();
    return 0;
  }
  transfer.received += count;
  return count;
}

// Link: <URL>; rel="next"
std::string next_page_of(CURL* curl) {
  curl_header* header = nullptr;
  if (curl_easy_header(curl, "Link", 0, CURLH_HEADER, -1, &header) != CURLHE_OK) return {};
  const std::string_view links = header->value;
  const size_t relation = links.find("rel=\"next\"");
  const size_t open = links.rfind('<', relation);
  if (relation == std::string_view::npos || open == std::string_view::npos) return {};
  return std::string(links.substr(open + 1, links.find('>', open) - open - 1));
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
  std::this_thread::sleep_for(std::chrono::seconds(std::min(retry_after, 60)) + kFirstWait * failures * failures);
}

HttpClient::HttpClient(const std::string& bearer_token, const std::string& accepted_type)
    : headers_(curl_slist_append(nullptr, ("Accept: " + accepted_type).c_str()),
               [](void* list) { curl_slist_free_all(static_cast<curl_slist*>(list)); }),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  if (curl == nullptr) fail("libcurl failed to start");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "hearth");
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L << 10);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
  if (const std::string bundle = certificate_bundle(); !bundle.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, bundle.c_str());
  }
  if (!bearer_token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, bearer_token.c_str());
  }
}

HttpReply HttpClient::get(const std::string& url, Range range, long patience, const Sink& sink) {
  CURL* curl = curl_.get();
  const std::string bytes = fmt::format("{}-{}", range.first, range.end == 0 ? "" : std::to_string(range.end - 1));
  curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers_.get());
  curl_easy_setopt(curl, CURLOPT_RANGE, bytes == "0-" ? nullptr : bytes.c_str());
  return perform(url, range.first, patience, sink);
}

HttpReply HttpClient::post(const std::string& url, const std::string& json, long patience, const Sink& sink) {
  CURL* curl = curl_.get();
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, json.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_RANGE, nullptr);
  return perform(url, 0, patience, sink);
}

HttpReply HttpClient::perform(const std::string& url, size_t first_byte, long patience, const Sink& sink) {
  CURL* curl = curl_.get();
  Transfer transfer{curl, sink, first_byte};
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS_STR, url.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, patience);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, patience);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  const CURLcode result = curl_easy_perform(curl);
  if (transfer.error) std::rethrow_exception(transfer.error);

  HttpReply reply{.status = status_of(curl), .next_page = next_page_of(curl), .complaint = transfer.complaint};
  if (result != CURLE_OK && !transfer.had_enough) reply.fault = curl_easy_strerror(result);
  curl_off_t retry_after = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
  reply.retry_after = static_cast<int>(retry_after);
  return reply;
}

HttpReply HttpClient::get_page(const std::string& url, long patience, std::string& body) {
  constexpr size_t kMostBytes = 32 << 20;
  constexpr int kTries = 3;
  for (int failures = 1;; ++failures) {
    body.clear();
    HttpReply reply = get(url, {}, patience, [&](size_t, std::string_view bytes) {
      body += bytes;
      if (body.size() > kMostBytes) fail("{} sent over {} MiB", url, kMostBytes >> 20);
    });
    if (failures == kTries || !reply.server_is_busy()) return reply;
    reply.back_off(failures);
  }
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
