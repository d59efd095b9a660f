#include "cli/ollama/client.h"

#include "base/ascii.h"
#include "base/progress.h"
#include "cli/ollama/address.h"
#include "cli/routed_models.h"
#include "cli/terminal.h"
#include "server/router/router.h"

namespace hearth {
namespace {

bool is_running(const OllamaAddress& address) try {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(15);
  const HttpResponse answer =
      relay({address.url()}, {"GET", "/api/version"}, [&] { return std::chrono::steady_clock::now() > deadline; });
  return answer.content_type.starts_with("application/json") && answer.status != 404;
} catch (const Error&) {
  return false;
}

// `hearth list` and its kin speak of this machine's files, which Ollama's own server would not know all of.
std::vector<OllamaAddress> addresses_to_try(const OllamaOptions& options, OllamaClient::Needs needs) {
  if (options.is_called_ollama || !options.host.empty()) return {OllamaAddress::parse(options.host)};
  if (needs == OllamaClient::Needs::store) return {};
  return {{}, {.port = ServeOptions().port}};
}

[[noreturn]] void fail_with_answer(int status, const JsonValue& error) {
  throw ApiError(status, (error.is_object() ? error["message"] : error).text());
}

}  // namespace

OllamaClient::OllamaClient(const Options& options, Needs needs) : key_(options.ollama.key) {
  const std::vector<OllamaAddress> addresses = addresses_to_try(options.ollama, needs);
  if (const auto found = std::ranges::find_if(addresses, is_running); found != addresses.end()) {
    endpoint_.url = found->url();
    return;
  }
  if (!addresses.empty() && (needs == Needs::server || !addresses.front().is_local())) {
    fail("could not connect to a server at {}{}; `{} serve` starts one", addresses.front().url(),
         addresses.size() > 1 ? " or " + addresses.back().url() : "",
         options.ollama.is_called_ollama ? "ollama" : "hearth");
  }
  forget_variables_of_the_router();
  router_ = std::make_unique<Router>(RouterSettings{.scan = [] { return routed_models({}); }});
}

OllamaClient::~OllamaClient() = default;

HttpResponse OllamaClient::respond_here(const Outgoing& request) const {
  const auto none = [](const char*) { return std::string(); };
  const bool is_upload = request.target.starts_with("/api/blobs/");
  return router_->respond({.method = request.method == "HEAD" ? "GET" : request.method,
                           .path = request.target,
                           .body = std::string(is_upload ? "" : request.body),
                           .header = none,
                           .parameter = none,
                           .hung_up = gives_up,
                           .read_body = [&](const Send& take) { return take(request.body); }});
}

void OllamaClient::call(Outgoing request, const std::function<void(JsonValue)>& on_line) {
  if (!key_.empty()) request.headers.push_back("Authorization: Bearer " + key_);
  const HttpResponse response = router_ ? respond_here(request) : relay(endpoint_, request, gives_up);
  const auto take_line = [&](std::string_view text) {
    if (trimmed(text).empty()) return;
    JsonValue line = JsonValue::parse_object(text, "the server's answer");
    if (!line["error"].is_null()) fail_with_answer(response.status, line["error"]);
    on_line(std::move(line));
  };
  std::string rest = response.body;
  std::exception_ptr failure;  // a stream's sink must not throw
  if (response.stream) {
    response.stream([&](std::string_view bytes) {
      try {
        size_t end = rest.size();
        for (rest += bytes; !failure && (end = rest.find('\n', end)) != rest.npos;
             rest.erase(0, std::exchange(end, 0) + 1)) {
          take_line(std::string_view(rest).substr(0, end));
        }
      } catch (...) {
        failure = std::current_exception();
      }
      return !failure;
    });
  }
  if (failure) std::rethrow_exception(failure);
  if (response.status < 400 || rest.starts_with('{')) take_line(rest);
  if (response.status >= 400)
    throw ApiError(response.status, "the server answered with status " + std::to_string(response.status));
}

JsonValue OllamaClient::call(const Outgoing& request) {
  JsonValue last;
  call(request, [&](JsonValue line) { last = std::move(line); });
  return last;
}

void OllamaClient::post_with_progress(const std::string& path, const JsonObject& body) {
  std::string status;
  std::optional<Progress> bar;
  call({"POST", path, body.str()}, [&](const JsonValue& line) {
    if (std::exchange(status, line["status"].text()) != line["status"].text()) {
      bar.reset();
      if (line["total"].is_null()) return log_info("{}", status);
      bar.emplace(status, *line["total"].long_integer());
    }
    if (bar) bar->update(line["completed"].long_integer().value_or(0));
  });
}

const std::vector<std::string>& arguments_of(const Options& options, size_t least, size_t most,
                                             std::string_view usage) {
  if (options.arguments.size() < least || options.arguments.size() > most) {
    fail("usage: {} {}", options.ollama.is_called_ollama ? "ollama" : "hearth", usage);
  }
  return options.arguments;
}

void print_table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += row[i] + std::string(i + 1 < row.size() ? widths[i] + 4 - row[i].size() : 0, ' ');
    print_text(line + '\n');
  }
}

}  // namespace hearth
