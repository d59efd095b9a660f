#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "chat/request.h"
#include "server/api/requests.h"
#include "server/api/routes.h"

// From replies to responses, streamed or whole.
namespace hearth::api {

struct Answer {
  std::string text;
  std::vector<GeneratedToken> tokens;
  Outcome outcome;
};

// The shapes that a protocol gives to answers. `index` counts the choices, which come one after another.
class AnswerFormat {
 public:
  virtual ~AnswerFormat() = default;

  virtual bool has_named_error_codes() const { return false; }  // in place of the HTTP status
  virtual Json whole(std::span<const Answer> answers) = 0;

  // Each appends server-sent events.
  virtual void begin(size_t /*index*/, std::string& /*out*/) {}
  virtual void add(size_t index, const Answer& piece, std::string& out) = 0;  // of at most one token; no outcome yet
  virtual void end(std::span<const Answer> so_far, bool last, std::string& out) = 0;  // only outcomes are set
};

// Starts the requests, so that whatever is wrong with one is an error before any stream begins.
HttpResponse answer(const Call& call, Order order, std::shared_ptr<AnswerFormat> format);

HttpResponse json_response(const Json& body);
void append_event(std::string& out, const Json& data);

Json timings_json(const GenerationStats& stats);
Json bytes_json(std::string_view bytes);
Json logprobs_json(std::span<const GeneratedToken> tokens, const Vocabulary& vocabulary);

}  // namespace hearth::api
