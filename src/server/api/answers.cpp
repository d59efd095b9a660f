#include "server/api/answers.h"

#include <chrono>
#include <nlohmann/json.hpp>

#include "base/log.h"

namespace hearth::api {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kCheckEvery = 25ms;  // for a client that has gone
constexpr auto kPingAfter = 10s;    // of silence, so that no proxy drops a stream that waits
constexpr size_t kSendFrom = 1 << 16;

std::string dump(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

const char* error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 503:
      return "unavailable_error";
    default:
      return status < 500 ? "invalid_request_error" : "server_error";
  }
}

// Coding agents look for this wording and this code, and then shorten their history.
HttpResponse overflow_response(const ContextOverflow& overflow, bool openai) {
  const Json error = {{"code", openai ? Json("context_length_exceeded") : Json(400)},
                      {"message", overflow.what()},
                      {"type", "exceed_context_size_error"},
                      {"n_prompt_tokens", overflow.prompt_tokens},
                      {"n_ctx", overflow.context}};
  return {400, dump({{"error", error}})};
}

void log_outcome(const GenerationStats& stats) {
  log_info("prompt: {} tokens ({} cached) in {:.0f} ms; answer: {} tokens in {:.0f} ms", stats.prompt_tokens,
           stats.cached_tokens, stats.prompt_seconds * 1e3, stats.generated_tokens, stats.generation_seconds * 1e3);
}

void absorb(Answer& answer, Event event) {
  answer.text += event.text;
  if (event.token) answer.tokens.push_back(std::move(*event.token));
}

// The replies to one HTTP request. Destroying it cancels them.
class Delivery {
 public:
  Delivery(const Call& call, Order order, std::shared_ptr<AnswerFormat> format)
      : hung_up_(call.http.hung_up), stopping_(call.stopping), format_(std::move(format)) {
    if (order.prompts.size() * order.choices_per_prompt > kMaxChoices) {
      fail("\"n\" times the number of prompts is more than {}", kMaxChoices);
    }
    const Chat& chat = *call.model.chat;
    Request& request = order.options;
    const int64_t seed = *request.sampling.or_else(chat.engine().defaults()).seed;
    for (Prompt& prompt : order.prompts) {
      request.prompt = std::move(prompt);
      for (uint64_t choice = 0; choice < static_cast<uint64_t>(order.choices_per_prompt); ++choice) {
        if (seed != -1) request.sampling.seed = static_cast<int64_t>(seed + choice);  // or all would be the same
        replies_.push_back(chat.start(request));
      }
    }
  }

  HttpResponse whole() {
    for (Reply& reply : replies_) {
      Answer answer;
      while (auto event = next(reply)) absorb(answer, std::move(*event));
      finish(reply, std::move(answer));
    }
    return json_response(format_->whole(answers_));
  }

  void stream(const Send& send) {
    send_ = &send;
    try {
      for (size_t index = 0; index < replies_.size(); ++index) stream_one(index);
    } catch (const std::exception& error) {
      unsent_ += "data: " + error_response(error).body + "\n\n";
    }
    replies_.clear();
    send(unsent_);
  }

 private:
  void stream_one(size_t index) {
    Reply& reply = replies_[index];
    format_->begin(index, unsent_);
    while (auto event = next(reply)) {
      Answer piece;
      absorb(piece, std::move(*event));
      format_->add(index, piece, unsent_);
    }
    finish(reply, {});
    format_->end(answers_, index + 1 == replies_.size(), unsent_);
  }

  void finish(const Reply& reply, Answer answer) {
    answer.outcome = reply.outcome();
    log_outcome(answer.outcome.stats);
    answers_.push_back(std::move(answer));
  }

  // Events go out when no further one is ready, so a client that falls behind gets many in one write.
  std::optional<Event> next(Reply& reply) {
    if (!unsent_.empty() && (unsent_.size() >= kSendFrom || !reply.wait_for(0ms))) flush();
    do {
      watch_client();
    } while (!reply.wait_for(kCheckEvery));
    try {
      return reply.next();
    } catch (const std::exception& error) {
      log_error("{}", error.what());
      throw ApiError(500, error.what());
    }
  }

  void flush() {
    if (!(*send_)(unsent_)) throw ApiError(400, "the client has gone");
    unsent_.clear();
    last_send_ = Clock::now();
  }

  void watch_client() {
    if (stopping_) throw ApiError(503, "the server is shutting down");
    const Clock::time_point now = Clock::now();
    if (now - last_check_ < kCheckEvery) return;
    last_check_ = now;
    if (hung_up_()) throw ApiError(400, "the client has gone");
    if (send_ && now - last_send_ > kPingAfter) {
      unsent_ += ":\n\n";
      flush();
    }
  }

  std::function<bool()> hung_up_;
  const std::atomic<bool>& stopping_;
  std::shared_ptr<AnswerFormat> format_;
  std::vector<Reply> replies_;
  std::vector<Answer> answers_;
  const Send* send_ = nullptr;  // while streaming
  std::string unsent_;
  Clock::time_point last_check_ = Clock::now(), last_send_ = last_check_;
};

Json logprob_json(Token token, float logprob, const Vocabulary& vocabulary) {
  const std::string_view piece = vocabulary.piece(token);
  // JSON has no infinity; this is what OpenAI sends for an impossible token.
  return {{"id", token}, {"token", piece}, {"bytes", bytes_json(piece)}, {"logprob", std::max(logprob, -9999.0F)}};
}

}  // namespace

HttpResponse error_response(int status, std::string_view message) {
  return {status, dump({{"error", {{"code", status}, {"message", message}, {"type", error_type(status)}}}})};
}

HttpResponse error_response(const std::exception& error) {
  if (const auto* known = dynamic_cast<const ApiError*>(&error)) return error_response(known->status, error.what());
  if (dynamic_cast<const QueueFull*>(&error)) return error_response(503, error.what());
  return error_response(dynamic_cast<const Error*>(&error) ? 400 : 500, error.what());
}

HttpResponse answer(const Call& call, Order order, std::shared_ptr<AnswerFormat> format) {
  try {
    const bool stream = order.stream;
    auto delivery = std::make_shared<Delivery>(call, std::move(order), format);
    if (!stream) return delivery->whole();
    return {.stream = [delivery](const Send& send) { delivery->stream(send); }};
  } catch (const ContextOverflow& overflow) {
    return overflow_response(overflow, format->has_named_error_codes());
  }
}

HttpResponse json_response(const Json& body) { return {.body = dump(body)}; }

void append_event(std::string& out, const Json& data) { out.append("data: ").append(dump(data)).append("\n\n"); }

// As in llama-server, predicted_n counts the first token although its time belongs to the prompt.
Json timings_json(const GenerationStats& stats) {
  Json timings = {{"cache_n", stats.cached_tokens}};
  const auto add = [&](const std::string& phase, int tokens, double seconds) {
    timings[phase + "_n"] = tokens;
    timings[phase + "_ms"] = seconds * 1e3;
    timings[phase + "_per_token_ms"] = tokens > 0 ? seconds * 1e3 / tokens : 0;
    timings[phase + "_per_second"] = seconds > 0 ? tokens / seconds : 0;
  };
  add("prompt", stats.prompt_tokens - stats.cached_tokens, stats.prompt_seconds);
  add("predicted", stats.generated_tokens, stats.generation_seconds);
  return timings;
}

Json bytes_json(std::string_view bytes) { return std::vector<uint8_t>(bytes.begin(), bytes.end()); }

Json logprobs_json(std::span<const GeneratedToken> tokens, const Vocabulary& vocabulary) {
  Json entries = Json::array();
  for (const GeneratedToken& token : tokens) {
    entries.push_back(logprob_json(token.token, token.logprob, vocabulary));
    Json& top = entries.back()["top_logprobs"] = Json::array();
    for (const TokenLogprob& other : token.top) top.push_back(logprob_json(other.token, other.logprob, vocabulary));
  }
  return entries;
}

}  // namespace hearth::api
