#include "chat/reading/event_maker.h"

#include <random>
#include <utility>

namespace hearth {
namespace {

// Clients keep ids across conversations and restarts, so they do not follow from the seed.
std::string new_call_id() {
  constexpr std::string_view kLetters = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::random_device random;
  std::string id = "call_";
  for (int i = 0; i < 24; ++i) id += kLetters[random() % kLetters.size()];
  return id;
}

}  // namespace

EventMaker::EventMaker(const Vocabulary& vocabulary, const std::optional<Reading>& reading,
                       const std::vector<std::string>& stops, ThoughtFormat format)
    : vocabulary_(vocabulary), dialect_(reading ? reading->dialect : nullptr), text_(stops), format_(format) {
  if (reading) reader_.emplace(*reading);
}

void EventMaker::add(GeneratedToken token) {
  const size_t earlier = events_.size();
  if (reader_) {
    doubtful_tokens_ = reader_->place() == AnswerPlace::thought ? doubtful_tokens_ + 1 : 0;
    for (const AnswerPiece& piece : reader_->add(token.token)) add(piece);
    if (reader_->place() != AnswerPlace::thought) close_thought_in_text();
  } else {
    emit(Part::text, text_.add(vocabulary_.shown_piece(token.token)));
  }
  if (events_.size() == earlier) events_.emplace_back();
  events_.back().token = std::move(token);
}

void EventMaker::finish(Ending ending) {
  if (reader_) {
    for (const AnswerPiece& piece : reader_->finish(ending != Ending::stop_token)) add(piece);
  }
  emit(Part::text, text_.finish());
}

void EventMaker::add(const AnswerPiece& piece) {
  if (stopped_at()) return;
  if (piece.part != Part::thought) close_thought_in_text();
  if (piece.part == Part::text) return emit(Part::text, text_.add(piece.text));
  emit(Part::text, text_.finish());
  if (piece.part != Part::thought) return emit(piece.part, piece.text);
  thought_tokens_ += std::exchange(doubtful_tokens_, 0);
  if (format_ != ThoughtFormat::in_text) emit(Part::thought, piece.text);
  if (format_ == ThoughtFormat::separate) return;
  emit(Part::text,
       std::string(std::exchange(thought_open_in_text_, true) ? "" : dialect_->thought.opening) + piece.text);
}

void EventMaker::close_thought_in_text() {
  if (!std::exchange(thought_open_in_text_, false)) return;
  const ThoughtSyntax& syntax = dialect_->thought;
  emit(Part::text, std::string(syntax.closing).append(syntax.gap).append(dialect_->text_opening));
}

void EventMaker::emit(Part part, std::string text) {
  if (text.empty()) return;
  events_.push_back({.text = std::move(text), .part = part, .call_id = part == Part::call ? new_call_id() : ""});
}

std::optional<Event> EventMaker::next() {
  if (events_.empty()) return std::nullopt;
  Event event = std::move(events_.front());
  events_.pop_front();
  return event;
}

Finish EventMaker::finish_of(Ending ending) const {
  if (stopped_at()) return Finish::stop_string;
  switch (ending) {
    case Ending::stop_token:
      if (reader_ && reader_->place() == AnswerPlace::arguments)
        return Finish::max_tokens;  // no client may run half a call
      return reader_ && reader_->calls() > 0 ? Finish::tool_calls : Finish::end_of_turn;
    case Ending::max_tokens:
      return Finish::max_tokens;
    case Ending::context_full:
      return Finish::context_full;
    case Ending::cancelled:
      return Finish::cancelled;
    default:
      return Finish::running;
  }
}

}  // namespace hearth
