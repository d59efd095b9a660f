#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "server/api/requests.h"

// From replies to responses, streamed or whole.
namespace hearth::api {

// A run of text or of thought, or one call.
struct Block {
  Part part = Part::text;  // never Part::arguments
  std::string text;        // a call's arguments
  std::string name, call_id;
};

struct Answer {
  size_t index = 0;  // among the choices
  std::vector<Block> blocks;
  int calls = 0;  // of those
  std::vector<GeneratedToken> tokens;
  std::vector<float> embedding;
  // As at the first event, at each if the order wants timings, and final once the answer has ended.
  Outcome outcome;
  bool ended = false;

  std::string text_of(Part part) const;
  bool is_cut_off() const {
    return ended && (outcome.finish == Finish::max_tokens || outcome.finish == Finish::context_full);
  }
};

// The shapes that a protocol gives to answers. In a stream the choices come one after another, and the functions
// append to `out`, in this order.
class AnswerFormat {
 public:
  virtual ~AnswerFormat() = default;

  virtual JsonText whole(std::span<const Answer> answers) = 0;

  virtual void begin(const Answer&) {}  // at once, though the request may have to wait
  virtual void report_progress(const Answer&, const JsonObject& /*progress*/) {}
  virtual void start(const Answer&) {}  // the prompt has been processed
  virtual void open_block(const Answer&) {}
  virtual void add(const Answer&, const Event&) {}  // which the answer holds by now
  virtual void close_block(const Answer&) {}
  virtual void end(std::span<const Answer> /*so_far*/, bool /*last*/) {}

  virtual void ping(Protocol protocol) { out += stream_ping(protocol); }

  std::string out;

 protected:
  void send_event(const JsonText& data) { out.append("data: ").append(data.str()).append("\n\n"); }
  void send_typed_event(std::string_view type, const JsonObject& fields);  // names the type outside and in
};

// Starts the requests, so that whatever is wrong with one is an error before any stream begins.
HttpResponse answer(const Call& call, Order order, std::shared_ptr<AnswerFormat> format);

}  // namespace hearth::api
