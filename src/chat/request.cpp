#include "chat/request.h"

namespace hearth {

void append(Message& answer, const Event& event) {
  switch (event.part) {
    case Part::text:
      answer.content += event.text;
      break;
    case Part::thought:
      answer.reasoning += event.text;
      break;
    case Part::call:
      answer.tool_calls.push_back({event.call_id, event.text, {}});
      break;
    case Part::arguments:
      answer.tool_calls.back().arguments += event.text;
      break;
  }
}

}  // namespace hearth
