#include "chat/reply.h"

#include "chat/reading/event_maker.h"

namespace hearth {

Reply::Reply(Generation generation, std::unique_ptr<EventMaker> events, int dropped_messages)
    : generation_(std::move(generation)), events_(std::move(events)), dropped_messages_(dropped_messages) {}

Reply::Reply(Reply&&) noexcept = default;

Reply::~Reply() = default;

std::optional<Event> Reply::next() {
  if (!events_->has_next() && !ended_) {
    std::optional<GeneratedToken> token = generation_.next();
    ended_ = !token;
    if (token) {
      events_->add(std::move(*token));
    } else {
      events_->finish(generation_.stats().ending);
    }
    if (events_->stopped_at()) {
      ended_ = true;
      generation_.cancel();
    }
  }
  return events_->next();
}

bool Reply::wait_for(std::chrono::milliseconds patience) {
  return ended_ || events_->has_next() || generation_.wait_for(patience);
}

Outcome Reply::outcome() const {
  const GenerationStats stats = generation_.stats();
  return {events_->finish_of(stats.ending), events_->stopped_at().value_or(""), stats, events_->thought_tokens(),
          dropped_messages_};
}

}  // namespace hearth
