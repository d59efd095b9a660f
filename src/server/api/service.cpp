#include "server/api/service.h"

#include "server/api/requests.h"
#include "server/api/routes.h"

namespace hearth {
namespace {

using namespace api;

enum class Needs : uint8_t { nothing, body, text_model, embedding_model };  // the last two need a body too

struct Route {
  std::string_view method, path;  // a path that ends in "/" stands for all under it
  Handler* handle;
  Needs needs = Needs::nothing;
};

constexpr Route kRoutes[] = {
    {"POST", "/v1/chat/completions", openai_chat, Needs::text_model},
    {"POST", "/chat/completions", openai_chat, Needs::text_model},
    {"POST", "/v1/chat/completions/input_tokens", openai_chat_tokens, Needs::body},
    {"POST", "/chat/completions/input_tokens", openai_chat_tokens, Needs::body},
    {"POST", "/v1/completions", openai_completion, Needs::text_model},
    {"POST", "/v1/responses", openai_response, Needs::text_model},
    {"POST", "/responses", openai_response, Needs::text_model},
    {"POST", "/v1/responses/input_tokens", openai_response_tokens, Needs::body},
    {"POST", "/responses/input_tokens", openai_response_tokens, Needs::body},
    {"POST", "/v1/embeddings", openai_embeddings, Needs::embedding_model},
    {"POST", "/v1/messages", anthropic_message, Needs::text_model},
    {"POST", "/v1/messages/count_tokens", anthropic_tokens, Needs::body},
    {"POST", "/api/chat", ollama_chat, Needs::text_model},
    {"POST", "/api/generate", ollama_generate, Needs::text_model},
    {"POST", "/api/embed", ollama_embed, Needs::embedding_model},
    {"POST", "/api/embeddings", ollama_embedding, Needs::embedding_model},
    {"POST", "/completion", native_completion, Needs::text_model},
    {"POST", "/completions", native_completion, Needs::text_model},
    {"POST", "/infill", infill, Needs::text_model},
    {"POST", "/embedding", native_embeddings, Needs::embedding_model},
    {"POST", "/embeddings", native_embeddings, Needs::embedding_model},
    {"POST", "/tokenize", tokenize, Needs::body},
    {"POST", "/detokenize", detokenize, Needs::body},
    {"POST", "/apply-template", apply_template, Needs::body},
    {"GET", "/health", health},
    {"GET", "/v1/health", health},
    {"GET", "/models", list_models},
    {"GET", "/v1/models", list_models},
    {"GET", "/v1/models/", show_model},
    {"GET", "/props", properties},
    {"GET", "/slots", list_slots},
    {"POST", "/slots/", change_slot},
    {"GET", "/metrics", metrics},
    {"GET", "/lora-adapters", list_adapters},
};

const Route* find_route(std::string_view method, std::string_view path) {
  for (const Route& route : kRoutes) {
    if (route.method != method) continue;
    if (route.path.ends_with('/') ? path.starts_with(route.path) : path == route.path) return &route;
  }
  return nullptr;
}

void check_kind_of_model(Needs needs, const Engine& engine) {
  if (needs == Needs::text_model && engine.embedding_width() != 0) {
    throw ApiError(501, "this model was loaded to give embeddings, and writes no text");
  }
  if (needs == Needs::embedding_model && engine.embedding_width() == 0) {
    throw ApiError(501, "this server does not support embeddings; start it with --embeddings");
  }
}

}  // namespace

Service model_service(ServedModel model, ApiSettings settings) {
  // The command line goes before the parameters that the model has in Ollama's store.
  Request stored;
  read_ollama_options(JsonValue::parse_object(model.recipe.parameters, "the model's list of parameters"), stored);
  Request& defaults = settings.defaults;
  defaults.sampling = defaults.sampling.or_else(stored.sampling);
  if (defaults.stop.empty()) defaults.stop = stored.stop;
  if (defaults.max_tokens < 0) defaults.max_tokens = stored.max_tokens;
  defaults.pooling = settings.pooling.value_or(pooling_of(*model.file));

  return [model = std::move(model), settings = std::move(settings)](const HttpRequest& request) {
    const Route* route = find_route(request.method, request.path);
    if (!route) fail_without_route(request);
    check_kind_of_model(route->needs, model.chat->engine());
    const JsonValue body = route->needs == Needs::nothing ? JsonValue() : JsonValue::parse_object(request.body);
    return route->handle({request, body, model, settings});
  };
}

bool is_model_route(std::string_view method, std::string_view path) { return find_route(method, path) != nullptr; }

}  // namespace hearth
