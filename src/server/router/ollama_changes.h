#pragma once

#include "server/router/model_list.h"

// The routes of Ollama's that change its store.
namespace hearth {

// /api/pull, /api/create, /api/copy, /api/delete, /api/blobs/DIGEST and /api/push.
bool is_ollama_change(const HttpRequest& request);

[[noreturn]] void refuse_ollama_change();  // for a server of one model

// `on_change` is called after a model was written or removed. Both outlive the response's stream.
HttpResponse change_for_ollama(const HttpRequest& request, ModelList& models, const std::function<void()>& on_change);

}  // namespace hearth
