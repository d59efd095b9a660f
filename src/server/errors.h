#pragma once

#include <cstdint>
#include <exception>
#include <string>
#include <string_view>

#include "base/error.h"
#include "server/http.h"

namespace hearth {

// Any other Error is the request's fault, and a 400.
class ApiError : public Error {
 public:
  ApiError(int status, const std::string& message) : Error(message), status(status) {}

  int status;
};

[[noreturn]] void fail_without_route(const HttpRequest& request);  // a 404

enum class Protocol : uint8_t { llama_server, openai, responses, anthropic, ollama };

Protocol protocol_of(std::string_view path);

// The body is one line of JSON, in the shape that the protocol's clients read.
HttpResponse error_response(Protocol protocol, const std::exception& error);

// For a stream that has begun.
const char* stream_type(Protocol protocol);
std::string stream_error(Protocol protocol, const std::exception& error);  // its last bytes
const char* stream_ping(Protocol protocol);  // bytes that clients pass over, at the start or between two events

}  // namespace hearth
