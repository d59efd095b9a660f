#pragma once

#include <atomic>
#include <exception>
#include <string>
#include <string_view>

#include "base/error.h"
#include "server/http.h"
#include "server/server.h"

namespace hearth::api {

// All of these outlive a response's stream, except `http`.
struct Call {
  const HttpRequest& http;
  const ServedModel& model;
  const ServerSettings& settings;
  const std::atomic<bool>& stopping;
};

// Any other Error is the request's fault, and a 400.
class ApiError : public Error {
 public:
  ApiError(int status, const std::string& message) : Error(message), status(status) {}

  int status;
};

HttpResponse error_response(int status, std::string_view message);
HttpResponse error_response(const std::exception& error);

// OpenAI's protocol.
HttpResponse list_models(const Call& call);
HttpResponse openai_chat(const Call& call);
HttpResponse openai_completion(const Call& call);

// llama-server's own.
HttpResponse health(const Call& call);
HttpResponse native_completion(const Call& call);
HttpResponse tokenize(const Call& call);
HttpResponse detokenize(const Call& call);
HttpResponse apply_template(const Call& call);

}  // namespace hearth::api
