#pragma once

#include "chat/chat.h"
#include "server/api/service.h"
#include "server/errors.h"
#include "server/json_text.h"
#include "server/json_value.h"

namespace hearth::api {

// `http` and `body` last until the handler returns, and the others beyond its stream.
struct Call {
  const HttpRequest& http;
  const JsonValue& body;  // null without one
  const ServedModel& model;
  const ApiSettings& settings;

  const Chat& chat() const { return *model.chat; }
};

using Handler = HttpResponse(const Call& call);

Handler openai_chat, openai_chat_tokens, openai_completion;
Handler openai_response, openai_response_tokens;
Handler anthropic_message, anthropic_tokens;
Handler ollama_chat, ollama_generate;
Handler native_completion, infill, tokenize, detokenize, apply_template;
Handler openai_embeddings, native_embeddings, ollama_embed, ollama_embedding;
Handler health, list_models, show_model, properties, list_slots, change_slot, metrics, list_adapters;

inline HttpResponse json_response(JsonText body) { return {.body = std::move(body).str()}; }

Pooling pooling_of(const ModelFile& file);

}  // namespace hearth::api
