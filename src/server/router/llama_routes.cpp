#include "server/router/router.h"

namespace hearth {
namespace {

constexpr std::string_view kOneModelPath = "/v1/models/";

HttpResponse answer(const JsonObject& json) { return {.body = json.str()}; }

std::string model_in(const HttpRequest& request) {
  return request.body.empty() ? request.parameter("model") : JsonValue::parse_object(request.body)["model"].text();
}

}  // namespace

// Anyone may ask, so a server that has keys keeps its paths and flags to itself.
JsonObject Router::describe(const RoutedModel& model, const ModelState& state) {
  JsonObject status{{"value", name_of(state.status)}};
  if (!settings_.has_keys) status.add("args", JsonText(model.arguments));
  if (state.exit_code) status.add("failed", true).add("exit_code", *state.exit_code);
  const auto modified = std::chrono::file_clock::to_sys(model.modified).time_since_epoch();
  const JsonList text = JsonList().add("text");
  JsonObject json{{"id", model.name},
                  {"aliases", JsonText(model.aliases)},
                  {"tags", JsonText(model.tags)},
                  {"object", "model"},
                  {"owned_by", "llamacpp"},
                  {"created", model.bytes == 0 ? 0 : modified / std::chrono::seconds(1)},
                  {"status", status},
                  {"architecture", JsonObject{{"input_modalities", text}, {"output_modalities", text}}}};
  if (!settings_.has_keys) json.add("path", model.path.string());
  if (const std::string own = state.status == ModelStatus::unloaded ? "" : remembered(model.name, "/models");
      !own.empty()) {
    json.add("meta", JsonText::verbatim(JsonValue::parse_object(own)["data"].items().front()["meta"].dump()));
  }
  return json;
}

JsonObject Router::list_models(const HttpRequest& request) {
  if (!request.parameter("reload").empty()) unload_outdated();
  std::map<std::string, ModelState> states = fleet_.states();
  JsonList rows;
  const auto models = models_.all();
  for (const RoutedModel& model : *models) {
    if (models_.is_listed(model)) rows.add(describe(model, states[model.name]));
  }
  for (const std::string& name : events_.downloads()) {
    if (find_by_name(*models, name)) continue;
    rows.add(JsonObject{{"id", name}, {"object", "model"}, {"status", JsonObject{{"value", "downloading"}}}});
  }
  return {{"object", "list"}, {"data", rows}};
}

std::optional<HttpResponse> Router::manage(const HttpRequest& request) {
  const std::string route = request.method + ' ' + request.path;
  const auto named = [&](int least_fit = 1) {
    return models_.get(model_in(request), Protocol::llama_server, least_fit);
  };
  if (route == "GET /models" || route == "GET /v1/models") return answer(list_models(request));
  if (route == "GET /models/sse") return events_.subscribe(request, settings_.ping_seconds);
  if (request.method == "GET" && request.path.starts_with(kOneModelPath)) {
    const auto model = models_.get(request.path.substr(kOneModelPath.size()), Protocol::ollama);  // a 404 if unknown
    return answer(describe(*model, fleet_.states()[model->name]));
  }
  if (route == "GET /props" && request.parameter("model").empty()) {
    return answer({{"role", "router"},
                   {"max_instances", settings_.most_loaded},
                   {"models_autoload", settings_.autoload},
                   {"build_info", settings_.build}});
  }

  if (route == "POST /models/load") {
    fleet_.load(launch_for(*named(), false, {}));
  } else if (route == "POST /models/unload") {
    if (!events_.cancel_download(model_in(request))) unload(named()->name);
  } else if (route == "POST /models") {
    check_may_change(request);
    if (settings_.offline) fail("downloads are off (--offline)");
    if (model_in(request).empty()) fail("\"model\" must name a repository: OWNER/REPO[:TAG]");
    events_.download(model_in(request), settings_.hub_token);
  } else if (route == "DELETE /models") {
    check_may_change(request);
    const auto model = named(kSameName);
    remove_entry(*model);
    events_.publish(model->name, "model_remove");
    unload_outdated();
  } else {
    return std::nullopt;
  }
  return answer({{"success", true}});
}

}  // namespace hearth
