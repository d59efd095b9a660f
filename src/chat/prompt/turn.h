#pragma once

#include <string>
#include <vector>

#include "chat/speaker.h"
#include "text/jinja/value.h"

namespace hearth {

// A message on its way into a template. What came from a request is shielded, so markers may be added to it.
struct Turn {
  struct Call {
    std::string id, name;
    jinja::Value arguments;  // a dictionary
  };

  Speaker speaker = Speaker::user;
  std::string content;
  std::string thought;
  std::vector<Call> calls;
  std::string call_id, tool_name;  // a result's
};

}  // namespace hearth
