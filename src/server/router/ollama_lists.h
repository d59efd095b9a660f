#pragma once

#include "server/json_value.h"
#include "server/router/model_list.h"

namespace hearth {

inline const std::string& model_named_in(const JsonValue& body) {
  return body[body["model"].text().empty() ? "name" : "model"].text();
}

// /api/version, /api/tags, /api/ps and /api/show; nothing for any other request.
std::optional<HttpResponse> describe_to_ollama(const HttpRequest& request, ModelList& models,
                                               const std::function<std::map<std::string, ModelState>()>& states);

}  // namespace hearth
