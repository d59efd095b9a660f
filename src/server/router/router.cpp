#include "server/router/router.h"

#include <malloc.h>

#include <array>

#include "server/access.h"
#include "server/api/service.h"
#include "server/router/exchange.h"
#include "server/router/ollama_changes.h"
#include "server/router/ollama_lists.h"
#include "store/http.h"

namespace hearth {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Monitoring asks for these, and must not keep a model awake.
constexpr std::array kQuietPaths = {"/props", "/models", "/v1/models", "/metrics"};

constexpr std::pair<const char*, const char*> kPlacementFlags[] = {
    {"num_gpu", "--gpu-layers"}, {"main_gpu", "--main-gpu"}, {"num_thread", "--threads"}};

bool is_embedding_path(std::string_view path) {
  return path.ends_with("/embeddings") || path == "/embedding" || path == "/api/embed";
}

// Ollama's clients load and unload a model by a request that asks for nothing.
bool asks_nothing(const std::string& path, const JsonValue& body) {
  if (path == "/api/chat") return body["messages"].items().empty();
  return path == "/api/generate" && body["prompt"].text().empty() && body["suffix"].text().empty();
}

HttpResponse done_without_answer(const std::string& path, const JsonValue& body, const char* reason) {
  JsonObject line{{"model", body["model"].text()}, {"created_at", to_rfc3339(std::chrono::system_clock::now())}};
  if (path == "/api/chat") {
    line.add("message", JsonObject{{"role", "assistant"}, {"content", ""}});
  } else {
    line.add("response", "");
  }
  return {.body = line.add("done", true).add("done_reason", reason).str()};
}

std::optional<Seconds> keep_alive_in(const JsonValue& body) {
  const JsonValue& value = body["keep_alive"];
  if (value.is_null()) return std::nullopt;
  return parse_keep_alive(value.is_number() ? value.dump() : value.text());
}

// A request on its way to a model's process, which may have to load first.
struct Passage {
  std::shared_ptr<Fleet::Lease> lease;
  std::string method, target;
  std::function<bool()> gives_up;
  Clock::time_point began = Clock::now();

  // Whether the model is ready within that time.
  bool wait(Seconds patience) const {
    for (const auto start = Clock::now(); !lease->wait_for(20ms);) {
      if (gives_up()) throw ApiError(503, "the request was cancelled");
      if (Clock::now() - start >= patience) return false;
    }
    return true;
  }

  // The model stays in use until the answer has been passed on.
  HttpResponse send_on(std::string_view body) {
    const std::string waited = "X-Hearth-Waited-Ns: " + std::to_string((Clock::now() - began) / 1ns);
    HttpResponse response = relay({.socket = lease->socket()}, {method, target, body, {waited}}, gives_up);
    if (!response.stream) return response;
    response.stream = [stream = std::move(response.stream), held = std::move(lease)](const Send& send) mutable {
      stream(send);
      held.reset();
    };
    return response;
  }

  // Clients give up on a server that is silent, so a stream begins before a slow load has ended.
  void stream_with_pings(std::string_view body, Seconds interval, const Send& send) {
    const Protocol protocol = protocol_of(target);
    try {
      do {
        if (!send(stream_ping(protocol))) return;
      } while (!wait(interval));
      const HttpResponse response = send_on(body);
      if (response.stream) return response.stream(send);
      const JsonValue error = JsonValue::parse_object(response.body)["error"];
      throw ApiError(response.status, (error.is_text() ? error : error["message"]).text());
    } catch (const std::exception& error) {
      send(stream_error(protocol, error));
    }
  }
};

Passage passage_for(const HttpRequest& request, std::shared_ptr<Fleet::Lease> lease) {
  return {std::move(lease), request.method, url_path(request.path) + (request.query.empty() ? "" : "?" + request.query),
          [hung_up = request.hung_up] { return is_stopping() || hung_up(); }};
}

}  // namespace

Router::Router(RouterSettings settings)
    : settings_(std::move(settings)),
      models_(settings_.scan, settings_.is_single),
      fleet_({.most_loaded = settings_.most_loaded,
              .most_waiting = settings_.most_waiting,
              .longest_stall = settings_.longest_stall,
              .on_status =
                  [this](const std::string& name, ModelStatus status) {
                    events_.publish(name, "model_status", JsonObject{{"status", name_of(status)}});
                    if (status != ModelStatus::loading && status != ModelStatus::loaded) malloc_trim(0);
                  },
              .on_ready = [this](const auto& name, const auto& socket) { remember_answers(name, socket); }}) {
  for (const auto models = models_.known(); const RoutedModel& model : *models) {
    if (settings_.is_single) {
      fleet_.request(launch_for(model, false, {}))->wait_for(std::chrono::hours(24 * 365));
    } else if (model.loads_on_startup) {
      fleet_.load(launch_for(model, false, {}));
    }
  }
}

HttpResponse Router::respond(const HttpRequest& request) {
  if (request.path == "/health" || request.path == "/v1/health") return {.body = R"({"status":"ok"})"};
  if (auto answer = describe_to_ollama(request, models_, [&] { return fleet_.states(); })) return std::move(*answer);
  if (is_ollama_change(request)) {
    check_may_change(request);
    return change_for_ollama(request, models_, on_change_);
  }
  if (auto answer = settings_.is_single ? std::nullopt : manage(request)) return std::move(*answer);
  if (!is_model_route(request.method, request.path)) fail_without_route(request);
  return forward(request);
}

// Behind a proxy on this machine, every client would pass as a local one.
void Router::check_may_change(const HttpRequest& request) const {
  if (settings_.is_single) refuse_ollama_change();
  const bool is_proxied =
      !(request.header("X-Forwarded-For") + request.header("Forwarded") + request.header("X-Real-IP")).empty();
  if (settings_.has_keys || (is_local_client(request) && !is_proxied)) return;
  throw ApiError(
      403,
      "only a client on the server's own machine may download, push, create or delete models, unless the server "
      "has an --api-key");
}

HttpResponse Router::forward(const HttpRequest& request) {
  const Protocol protocol = protocol_of(request.path);
  const bool is_ollama = protocol == Protocol::ollama;
  const JsonValue body = request.body.empty() ? JsonValue() : JsonValue::parse_object(request.body), nothing;
  const bool is_named = !settings_.is_single && !body["model"].is_null();
  const auto model = models_.get(is_named ? body["model"].text() : request.parameter("model"), protocol);
  if (auto answer = answer_without_waking(request, *model)) return std::move(*answer);

  const std::optional<Seconds> keep_alive = is_ollama ? keep_alive_in(body) : std::nullopt;
  const bool only_loads = asks_nothing(request.path, body);
  if (only_loads && keep_alive == Seconds()) {
    unload(model->name);
    return done_without_answer(request.path, body, "unload");
  }
  const std::string autoload = request.parameter("autoload");
  const bool may_load = autoload.empty() ? settings_.autoload || only_loads : autoload == "true" || autoload == "1";
  if (!may_load && fleet_.states()[model->name].status == ModelStatus::unloaded) {
    fail("model '{}' is not loaded; POST /models/load loads it", model->name);
  }

  const Launch launch =
      settings_.is_single ? launch_for(*model, false, nothing)
                          : launch_for(*model, is_embedding_path(request.path), is_ollama ? body["options"] : nothing);
  Passage passage = passage_for(request, fleet_.request(launch, keep_alive));
  const bool streams = !only_loads && body["stream"].flag().value_or(is_ollama && !is_embedding_path(request.path));
  const Seconds interval = streams && settings_.ping_seconds > 0 ? Seconds(settings_.ping_seconds) : kForever;
  if (passage.wait(interval)) {
    return only_loads ? done_without_answer(request.path, body, "load") : passage.send_on(request.body);
  }
  return {.content_type = stream_type(protocol),
          .stream = [passage = std::move(passage), text = request.body, interval](const Send& send) mutable {
            passage.stream_with_pings(text, interval, send);
          }};
}

std::optional<HttpResponse> Router::answer_without_waking(const HttpRequest& request, const RoutedModel& model) {
  if (request.method != "GET" || std::ranges::count(kQuietPaths, request.path) == 0) return std::nullopt;
  if (auto lease = fleet_.peek(model.name)) {
    HttpResponse response = passage_for(request, std::move(lease)).send_on({});
    const std::scoped_lock lock(answers_mutex_);
    if (response.status == 200) answers_[{model.name, request.path}] = response.body;
    return response;
  }
  const std::string last = remembered(model.name, request.path);
  if (request.path == "/metrics") {
    if (last.empty()) fail("model '{}' has no metrics: it has never been loaded, or --metrics is not set", model.name);
    return HttpResponse{.body = last, .content_type = "text/plain; version=0.0.4"};
  }
  if (last.empty() || (!settings_.is_single && fleet_.states()[model.name].status != ModelStatus::sleeping))
    return std::nullopt;
  JsonObject answer;
  for (const JsonValue members = JsonValue::parse_object(last); const JsonValue& member : members.members()) {
    answer.add(member.name(), member.name() == "is_sleeping" ? JsonText(true) : JsonText::verbatim(member.dump()));
  }
  return HttpResponse{.body = answer.str()};
}

// A process serves any request that its context covers. One without num_ctx expects what the model would get anyway.
Launch Router::launch_for(const RoutedModel& model, bool embeddings, const JsonValue& options) {
  Launch launch{{model.name, model.arguments, model.hub_token}, model.launch_id(), model.embeddings, model.keep_alive};
  std::vector<std::string>& arguments = launch.order.arguments;
  if (!model.names_own_source) arguments.insert(arguments.end(), {"--model", model.source()});
  const ModelCard card = models_.card(model);
  if (embeddings && !model.embeddings && !card.gives_embeddings()) {
    launch.embeddings = true;
    arguments.emplace_back("--embeddings");
  }

  const auto within_training = [&](int context) {
    return card.trained_context > 0 ? std::min(context, card.trained_context) : context;
  };
  const int asked = std::max(options["num_ctx"].integer().value_or(0), 0);
  const int context = within_training(asked > 0 ? asked : model.default_context);
  if (context > model.context) {
    arguments.insert(arguments.end(), {"--kv-unified", "--ctx-size", std::to_string(context)});
  }
  launch.least_context = context > 0 ? context : within_training(model.context > 0 ? model.context : model.fit_context);

  for (const auto& [option, flag] : kPlacementFlags) {
    const int value = options[option].integer().value_or(-1);
    if (value >= 0) launch.placement.insert(launch.placement.end(), {flag, std::to_string(value)});
  }
  arguments.insert(arguments.end(), launch.placement.begin(), launch.placement.end());
  return launch;
}

void Router::remember_answers(const std::string& name, const std::string& socket) try {
  const auto deadline = Clock::now() + 10s;
  for (const char* path : kQuietPaths) {
    const HttpResponse response = relay({.socket = socket}, {"GET", path}, [&] { return Clock::now() > deadline; });
    const std::scoped_lock lock(answers_mutex_);
    answers_[{name, path}] = response.status == 200 ? response.body : "";
  }
} catch (const Error&) {  // its process has ended, which the fleet hears next
}

std::string Router::remembered(const std::string& name, const std::string& path) {
  const std::scoped_lock lock(answers_mutex_);
  return answers_[{name, path}];
}

void Router::unload(const std::string& name) {
  fleet_.unload([&](const std::string& each, const std::string&) { return each == name; });
}

void Router::unload_outdated() {
  const auto models = models_.all();
  fleet_.unload([&](const std::string& name, const std::string& id) {
    const auto model = std::ranges::find(*models, name, &RoutedModel::name);
    return model == models->end() || (!id.empty() && id != model->launch_id());
  });
  events_.publish("*", "models_reload");
}

}  // namespace hearth
