#pragma once

#include <deque>
#include <optional>

#include "chat/reading/answer_reader.h"
#include "chat/reading/answer_text.h"
#include "chat/request.h"

namespace hearth {

// Turns the tokens of one answer into events.
class EventMaker {
 public:
  // Without a reading, the whole answer is text.
  EventMaker(const Vocabulary& vocabulary, const std::optional<Reading>& reading, const std::vector<std::string>& stops,
             ThoughtFormat format);

  void add(GeneratedToken token);
  void finish(Ending ending);

  bool has_next() const { return !events_.empty(); }
  std::optional<Event> next();

  const std::optional<std::string>& stopped_at() const { return text_.stopped_at(); }
  Finish finish_of(Ending ending) const;
  int thought_tokens() const { return thought_tokens_; }

 private:
  void add(const AnswerPiece& piece);
  void close_thought_in_text();
  void emit(Part part, std::string text);

  const Vocabulary& vocabulary_;
  const Dialect* dialect_;
  std::optional<AnswerReader> reader_;
  AnswerText text_;
  ThoughtFormat format_;
  std::deque<Event> events_;
  bool thought_open_in_text_ = false;
  int thought_tokens_ = 0;
  int doubtful_tokens_ = 0;  // in a thought, but perhaps part of its end
};

}  // namespace hearth
