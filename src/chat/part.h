#pragma once

#include <cstdint>

namespace hearth {

// Of an answer.
enum class Part : uint8_t {
  text,
  thought,
  call,       // a call opens, and the event's text is the tool's whole name
  arguments,  // of the call that opened last: joined, a JSON object, unless the answer is cut off
};

}  // namespace hearth
