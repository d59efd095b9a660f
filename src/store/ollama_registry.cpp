#include "store/ollama_registry.h"

#include <fmt/format.h>

#include <ctime>
#include <sstream>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/error.h"
#include "store/ollama_key.h"
#include "store/ollama_manifest.h"

namespace hearth {
namespace {

// The registry withholds a model from a client whose version of Ollama is too old for it.
std::vector<std::string> fixed_headers() {
  return {fmt::format("User-Agent: ollama/{} (amd64 linux) hearth", kOllamaVersion)};
}

std::string origin_of(const OllamaName& name, bool insecure) {
  std::string mirror = first_variable({"HEARTH_OLLAMA_REGISTRY"});
  if (name.host != kOllamaRegistry || mirror.empty()) return (insecure ? "http://" : "https://") + name.host;
  if (mirror.ends_with('/')) mirror.pop_back();
  return mirror;
}

std::string query_value(std::string_view text) {
  std::string value = url_path(text);
  for (size_t slash = 0; (slash = value.find('/')) != value.npos;) value.replace(slash, 1, "%2F");
  return value;
}

std::string as_one_line(std::string text) {
  for (char& c : text) c = c >= ' ' && c <= '~' ? c : ' ';
  return std::string(trimmed(text).substr(0, 300));
}

}  // namespace

Registry::Registry(std::string_view name, bool insecure)
    : name_(OllamaName::parse_or_fail(name)),
      origin_(origin_of(name_, insecure || name.starts_with("http://"))),
      client_("", fixed_headers()) {}

std::string Registry::url(std::string_view path) const {
  return fmt::format("{}/v2/{}/{}/{}", origin_, name_.owner, name_.model, path);
}

HttpReply Registry::ask(const std::function<HttpReply(HttpClient&)>& call) {
  HttpReply reply = call(client_);
  if (reply.status != 401 || !reply.header("www-authenticate").starts_with("Bearer ")) return reply;
  log_in(reply.header("www-authenticate"));
  return call(client_);
}

HttpReply Registry::send(HttpCall call, long patience) {
  constexpr int kTries = 3;
  if (call.url.starts_with('/')) call.url.insert(0, origin_);
  if (origin_.starts_with("https:") && !call.url.starts_with("https:")) fail("{} named a plain HTTP address", origin_);
  for (int failures = 1;; ++failures) {
    HttpReply reply = call.url.starts_with(origin_ + '/')
                          ? ask([&](HttpClient& client) { return client.send(call, patience); })
                          : HttpClient("", fixed_headers()).send(call, patience);
    if (failures == kTries || (reply.fault.empty() && !reply.server_is_busy())) return reply;
    reply.back_off(failures);
  }
}

// The challenge is: Bearer realm="URL",service="NAME",scope="SCOPE SCOPE".
void Registry::log_in(const std::string& challenge) {
  const auto part = [&](const std::string& name) { return text_between(challenge, name + "=\"", "\""); };
  std::string url = part("realm");
  if (!url.starts_with(origin_ + '/')) fail("{} wants a login at another host: {}", origin_, as_one_line(url));
  url += (url.find('?') == url.npos ? "?nonce=" : "&nonce=") + random_nonce();
  std::istringstream scopes(part("scope"));
  for (std::string scope; scopes >> scope;) url += "&scope=" + query_value(scope);
  url += fmt::format("&service={}&ts={}", query_value(part("service")), std::time(nullptr));

  std::string answer;
  check(HttpClient("", fixed_headers()).get_page(url, kPatienceSeconds, answer, {OllamaKey().authorize(url)}), "reach");
  client_.use_token(token_in(answer));
}

void Registry::check(const HttpReply& reply, std::string_view verb) const {
  if (reply.ok()) return;
  const std::string what = fmt::format("cannot {} {} at {}", verb, name_.brief(), origin_);
  if (!reply.fault.empty()) fail("{}: {}", what, reply.fault);
  if (reply.status == 401 || reply.status == 403) {
    fail("{}: unauthorized; an account there that may do so needs this key: {}", what, OllamaKey().public_line());
  }
  fail("{}: HTTP status {} {}", what, reply.status, as_one_line(reply.complaint));
}

}  // namespace hearth
