#pragma once

#include "server/json_value.h"
#include "server/router/model_events.h"
#include "server/router/model_list.h"

// A server of many models, each in a process of its own, or of one that sleeps. It loads no weights itself.
namespace hearth {

struct RouterSettings {
  std::function<ModelList::Models()> scan;
  bool is_single = false;
  bool autoload = true;
  int most_loaded = 4;
  size_t most_waiting = 512;
  Seconds longest_stall = kForever;
  int ping_seconds = 0;   // as in ServerSettings
  bool has_keys = false;  // so every request for a change has shown one
  bool offline = false;
  std::string hub_token;
  std::string build;  // such as "b120-1a2b3c4"
};

class Router {
 public:
  // Starts to load the models that are to load on startup. Waits for a single one, and throws if that fails.
  explicit Router(RouterSettings settings);

  // A Service: it must outlive the response's stream.
  HttpResponse respond(const HttpRequest& request);

 private:
  // router.cpp: to a model's process
  HttpResponse forward(const HttpRequest& request);
  std::optional<HttpResponse> answer_without_waking(const HttpRequest& request, const RoutedModel& model);
  Launch launch_for(const RoutedModel& model, bool embeddings, const JsonValue& options);
  void remember_answers(const std::string& name, const std::string& socket);
  std::string remembered(const std::string& name, const std::string& path);
  void unload(const std::string& name);
  void unload_outdated();
  void check_may_change(const HttpRequest& request) const;

  // llama_routes.cpp: llama-server's own for a router; nothing for any other request
  std::optional<HttpResponse> manage(const HttpRequest& request);
  JsonObject describe(const RoutedModel& model, const ModelState& state);
  JsonObject list_models(const HttpRequest& request);

  const RouterSettings settings_;
  const std::function<void()> on_change_ = [this] { unload_outdated(); };
  ModelList models_;
  ModelEvents events_;
  std::mutex answers_mutex_;
  std::map<std::pair<std::string, std::string>, std::string> answers_;  // the last, by model and path
  Fleet fleet_;
};

}  // namespace hearth
