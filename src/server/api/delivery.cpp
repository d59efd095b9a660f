#include "server/api/delivery.h"

#include <chrono>
#include <deque>

#include "base/log.h"
#include "server/api/reports.h"

namespace hearth::api {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kCheckEvery = 25ms;  // for a client that has gone
constexpr size_t kSendFrom = 1 << 16;

[[noreturn]] void fail_for_hang_up() { fail("the client has gone"); }

// The replies to one HTTP request. Destroying it cancels them.
class Delivery {
 public:
  Delivery(const Call& call, Order order, std::shared_ptr<AnswerFormat> format)
      : chat_(call.chat()),
        protocol_(protocol_of(call.http.path)),
        hung_up_(call.http.hung_up),
        order_(std::move(order)),
        format_(std::move(format)),
        seed_(*order_.options.sampling.or_else(chat_.engine().defaults()).seed),
        choices_(order_.prompts.size() * order_.choices_per_prompt) {
    if (order_.choices_per_prompt > 1 && choices_ > kMaxChoices) {
      fail("\"n\" times the number of prompts is more than {}", kMaxChoices);
    }
    start_replies();
  }

  HttpResponse whole() {
    while (!replies_.empty()) read_reply();
    return json_response(format_->whole(answers_));
  }

  void stream(const Send& send) {
    send_ = &send;
    try {
      while (!replies_.empty()) read_reply();
    } catch (const std::exception& error) {
      format_->out += stream_error(protocol_, error);
    }
    replies_.clear();
    send(format_->out);
  }

 private:
  // Only a list of inputs to embed is longer than kMaxChoices, and it may be longer than the engine's queue.
  void start_replies() {
    Request& request = order_.options;
    for (; started_ < choices_ && replies_.size() < kMaxChoices; ++started_) {
      const size_t choice = started_ % order_.choices_per_prompt;
      if (choice == 0) request.prompt = std::move(order_.prompts[started_ / order_.choices_per_prompt]);
      if (seed_ != -1) request.sampling.seed = static_cast<int64_t>(seed_ + choice);  // or all would be the same
      replies_.push_back(chat_.start(request));
    }
  }

  void read_reply() {
    Reply& reply = replies_.front();
    Answer& answer = answers_.emplace_back(answers_.size());
    if (send_) format_->begin(answer);
    wait_for_prompt(reply, answer);
    if (send_) format_->start(answer);
    while (std::optional<Event> event = next(reply)) {
      if (order_.wants_timings) answer.outcome = reply.outcome();
      absorb(answer, *event);
    }
    answer.outcome = reply.outcome();
    if (answer.outcome.finish == Finish::cancelled) throw ApiError(503, "the answer was cancelled");
    answer.ended = true;
    if (chat_.engine().embedding_width() != 0) {
      answer.embedding = reply.embedding();
    } else {
      log_timings(answer.outcome.stats);
    }
    if (send_ && !answer.blocks.empty()) format_->close_block(answer);
    if (send_) format_->end(answers_, answers_.size() == choices_);
    replies_.pop_front();
    start_replies();
  }

  void wait_for_prompt(Reply& reply, Answer& answer) {
    int reported = -1;
    for (bool ready = reply.wait_for(0ms);; ready = reply.wait_for(kCheckEvery)) {
      answer.outcome = reply.outcome();
      const GenerationStats& stats = answer.outcome.stats;
      if (send_ && order_.wants_progress && (ready || stats.slot >= 0)) {
        for (const int processed : {stats.cached_tokens, stats.processed_tokens}) {
          if (processed > reported) report_progress(answer, reported = processed);
        }
      }
      if (ready) return;
      watch_client();
      flush();
    }
  }

  void report_progress(const Answer& answer, int processed) {
    const auto waited = std::chrono::duration_cast<std::chrono::milliseconds>(Clock::now() - began_);
    format_->report_progress(answer, {{"total", answer.outcome.stats.prompt_tokens},
                                      {"cache", answer.outcome.stats.cached_tokens},
                                      {"processed", processed},
                                      {"time_ms", waited.count()}});
  }

  void absorb(Answer& answer, const Event& event) {
    if (!event.text.empty()) {
      const bool continues = event.part == Part::arguments || (event.part != Part::call && !answer.blocks.empty() &&
                                                               answer.blocks.back().part == event.part);
      if (!continues) open_block(answer, event);
      if (event.part != Part::call) answer.blocks.back().text += event.text;
    }
    if (event.token) answer.tokens.push_back(*event.token);
    if (send_) format_->add(answer, event);
  }

  void open_block(Answer& answer, const Event& event) {
    if (send_ && !answer.blocks.empty()) format_->close_block(answer);
    const bool is_call = event.part == Part::call;
    answer.blocks.push_back({.part = event.part, .name = is_call ? event.text : "", .call_id = event.call_id});
    answer.calls += is_call;
    if (send_) format_->open_block(answer);
  }

  // Events go out when no further one is ready, so a client that falls behind gets many in one write.
  std::optional<Event> next(Reply& reply) {
    watch_client();
    for (auto patience = 0ms; !reply.wait_for(patience); patience = kCheckEvery) {
      watch_client();
      flush();
    }
    if (format_->out.size() >= kSendFrom) flush();
    try {
      return reply.next();
    } catch (const std::exception& error) {
      log_error("{}", error.what());
      throw ApiError(500, error.what());
    }
  }

  void flush() {
    if (format_->out.empty()) return;
    if (!(*send_)(format_->out)) fail_for_hang_up();
    format_->out.clear();
    last_send_ = Clock::now();
  }

  void watch_client() {
    if (is_stopping()) throw ApiError(503, "the server is shutting down");
    const Clock::time_point now = Clock::now();
    if (now - last_check_ < kCheckEvery) return;
    last_check_ = now;
    if (hung_up_()) fail_for_hang_up();
    if (send_ && order_.ping_seconds > 0 && now - last_send_ >= std::chrono::seconds(order_.ping_seconds)) {
      if (format_->out.empty()) format_->ping(protocol_);
      flush();
    }
  }

  const Chat& chat_;
  Protocol protocol_;
  std::function<bool()> hung_up_;
  Order order_;
  std::shared_ptr<AnswerFormat> format_;
  int64_t seed_;
  size_t choices_, started_ = 0;
  std::deque<Reply> replies_;  // started and not yet read
  std::vector<Answer> answers_;
  const Send* send_ = nullptr;  // while streaming
  Clock::time_point began_ = Clock::now(), last_check_ = began_, last_send_ = began_;
};

}  // namespace

std::string Answer::text_of(Part part) const {
  std::string text;
  for (const Block& block : blocks) {
    if (block.part == part) text += block.text;
  }
  return text;
}

void AnswerFormat::send_typed_event(std::string_view type, const JsonObject& fields) {
  out.append("event: ").append(type).append("\n");
  send_event(JsonObject{{"type", type}}.add_all(fields));
}

HttpResponse answer(const Call& call, Order order, std::shared_ptr<AnswerFormat> format) {
  const bool stream = order.stream;
  auto delivery = std::make_shared<Delivery>(call, std::move(order), std::move(format));
  if (!stream) return delivery->whole();
  return {.content_type = stream_type(protocol_of(call.http.path)),
          .stream = [delivery](const Send& send) { delivery->stream(send); }};
}

}  // namespace hearth::api
