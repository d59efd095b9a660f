#include "server/errors.h"

#include <fmt/format.h>

#include "engine/engine.h"
#include "server/json_text.h"

namespace hearth {
namespace {

struct ErrorKind {
  int status;
  const char *type, *anthropic_type;
};

constexpr ErrorKind kKinds[] = {
    {401, "authentication_error", "authentication_error"},
    {403, "permission_error", "permission_error"},
    {404, "not_found_error", "not_found_error"},
    {413, "invalid_request_error", "request_too_large"},
    {501, "not_supported_error", "api_error"},
    {503, "unavailable_error", "overloaded_error"},
};

ErrorKind kind_of(const std::exception& error) {
  const auto* known = dynamic_cast<const ApiError*>(&error);
  const int status = known                                    ? known->status
                     : dynamic_cast<const QueueFull*>(&error) ? 503
                     : dynamic_cast<const Error*>(&error)     ? 400
                                                              : 500;
  for (const ErrorKind& kind : kKinds) {
    if (kind.status == status) return kind;
  }
  if (status >= 500) return {status, "server_error", "api_error"};
  return {status, "invalid_request_error", "invalid_request_error"};
}

// Coding agents look for the wording and the code of an overflow, and then shorten their history.
JsonObject error_json(Protocol protocol, const ErrorKind& kind, const std::exception& error) {
  const auto* overflow = dynamic_cast<const ContextOverflow*>(&error);
  if (protocol == Protocol::ollama) return {{"error", error.what()}};
  if (protocol == Protocol::anthropic) {
    const std::string message = overflow ? fmt::format("prompt is too long: {} tokens > {} maximum",
                                                       overflow->prompt_tokens, overflow->context - 1)
                                         : error.what();
    return {{"type", "error"}, {"error", JsonObject{{"type", kind.anthropic_type}, {"message", message}}}};
  }
  JsonObject details{
      {"code", overflow && protocol != Protocol::llama_server ? JsonText("context_length_exceeded") : kind.status},
      {"message", error.what()},
      {"type", overflow ? "exceed_context_size_error" : kind.type}};
  if (overflow) details.add("n_prompt_tokens", overflow->prompt_tokens).add("n_ctx", overflow->context);
  return {{"error", details}};
}

}  // namespace

void fail_without_route(const HttpRequest& request) {
  throw ApiError(404, fmt::format("there is no route {} {:.200}", request.method, request.path));
}

Protocol protocol_of(std::string_view path) {
  if (path.starts_with("/api/")) return Protocol::ollama;
  if (path.starts_with("/v1/messages")) return Protocol::anthropic;
  if (path.starts_with("/v1/responses") || path.starts_with("/responses")) return Protocol::responses;
  return path.starts_with("/v1/") || path.starts_with("/chat/") ? Protocol::openai : Protocol::llama_server;
}

HttpResponse error_response(Protocol protocol, const std::exception& error) {
  const ErrorKind kind = kind_of(error);
  return {kind.status, error_json(protocol, kind, error).str()};
}

const char* stream_type(Protocol protocol) { return protocol == Protocol::ollama ? kJsonLinesType : kEventStreamType; }

std::string stream_error(Protocol protocol, const std::exception& error) {
  const ErrorKind kind = kind_of(error);
  JsonObject json = error_json(protocol, kind, error);
  if (protocol == Protocol::ollama) return json.str() + "\n";
  if (protocol == Protocol::anthropic) return "event: error\ndata: " + json.str() + "\n\n";
  if (protocol != Protocol::responses) return "data: " + json.str() + "\n\n";
  // Codex reads the response's error, and OpenAI's libraries raise the other.
  const char* code = dynamic_cast<const ContextOverflow*>(&error) ? "context_length_exceeded" : kind.type;
  const JsonObject cause{{"code", code}, {"message", error.what()}};
  json.add("type", "response.failed").add("response", JsonObject{{"status", "failed"}, {"error", cause}});
  return "event: response.failed\ndata: " + json.str() + "\n\n";
}

const char* stream_ping(Protocol protocol) {
  if (protocol == Protocol::ollama) return " ";  // JSON may begin with blanks, but an empty line is no JSON
  return protocol == Protocol::anthropic ? "event: ping\ndata: {\"type\":\"ping\"}\n\n" : ":\n\n";
}

}  // namespace hearth
