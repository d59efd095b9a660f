#include "chat/reply.h"

namespace hearth {
namespace {

Finish finish_of(Ending ending) {
  switch (ending) {
    case Ending::stop_token:
      return Finish::end_of_turn;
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

}  // namespace

Reply::Reply(Generation generation, const Vocabulary& vocabulary, AnswerText text)
    : generation_(std::move(generation)), vocabulary_(&vocabulary), text_(std::move(text)) {}

std::optional<Event> Reply::next() {
  if (ended_) return std::nullopt;
  std::optional<GeneratedToken> token = generation_.next();
  Event event{token ? text_.add(vocabulary_->shown_piece(token->token)) : text_.finish(), std::move(token)};
  ended_ = !event.token || text_.stopped_at();
  if (text_.stopped_at()) generation_.cancel();
  if (!event.token && event.text.empty()) return std::nullopt;
  return event;
}

bool Reply::wait_for(std::chrono::milliseconds patience) { return ended_ || generation_.wait_for(patience); }

Outcome Reply::outcome() const {
  const GenerationStats stats = generation_.stats();
  if (text_.stopped_at()) return {Finish::stop_string, *text_.stopped_at(), stats};
  return {finish_of(stats.ending), {}, stats};
}

}  // namespace hearth
