#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "chat/request.h"
#include "engine/engine.h"

namespace hearth {

class EventMaker;

// An answer as it is made. Destroying it cancels the request. One thread reads it; any may cancel it.
class Reply {
 public:
  Reply(Generation generation, std::unique_ptr<EventMaker> events, int dropped_messages);
  Reply(Reply&&) noexcept;
  ~Reply();

  // Waits for the next event; nothing once the answer has ended. Throws what the device threw.
  std::optional<Event> next();

  // Waits at most `patience` until next() would not block, and says whether that is so.
  bool wait_for(std::chrono::milliseconds patience);

  void cancel() { generation_.cancel(); }

  Outcome outcome() const;  // final once next() has returned nothing

  std::vector<float> embedding() const { return generation_.embedding(); }  // as Generation's

 private:
  Generation generation_;
  std::unique_ptr<EventMaker> events_;
  int dropped_messages_;
  bool ended_ = false;
};

}  // namespace hearth
