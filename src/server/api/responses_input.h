#pragma once

#include <map>
#include <string>

#include "server/api/routes.h"

// The conversation of a request to OpenAI's Responses.
namespace hearth::api {

// A tool as the client declared it. The model sees each as a plain function.
struct DeclaredTool {
  std::string name, space;  // `space` is its namespace, or empty
  bool takes_text = false;  // a custom tool: the function's one argument is "input"
};

struct ResponseInput {
  Conversation conversation;
  std::map<std::string, DeclaredTool> tools;  // by the name that the model sees
};

ResponseInput read_response_input(const Call& call);

}  // namespace hearth::api
