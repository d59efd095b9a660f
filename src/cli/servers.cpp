// The servers that `hearth serve` can be: a router, the process of one of its models, or one model on its own.
#include <malloc.h>

#include "cli/commands.h"
#include "cli/loading.h"
#include "cli/routed_models.h"
#include "cli/serve.h"
#include "server/router/ollama_changes.h"
#include "server/router/ollama_lists.h"
#include "server/router/router.h"

namespace hearth {
namespace {

// Only hears the plan, for /api/ps.
struct NoNeighbours : Neighbours {
  Holdings holdings() override { return {}; }
  void make_room() override {}
  void announce(MemoryUse planned, int context) override {
    state.memory += planned;
    if (state.context == 0) state.context = context;
  }

  ModelState state{.status = ModelStatus::loaded, .time_left = kForever};
};

Service service_of_one_model(Options options) {
  NoNeighbours plan;
  options.load.neighbours = &plan;
  ServedModel model = load_served_model(options);
  const RoutedModel listed{named_entry(options, model.path)};
  const auto list = std::make_shared<ModelList>([=] { return ModelList::Models{listed}; }, true);
  const std::map<std::string, ModelState> states{{listed.name, plan.state}};
  return [=, service = model_service(std::move(model), api_settings(options))](const HttpRequest& request) {
    if (is_ollama_change(request)) refuse_ollama_change();
    std::optional<HttpResponse> answer = describe_to_ollama(request, *list, [&] { return states; });
    return answer ? std::move(*answer) : service(request);
  };
}

Service routing_service(const Options& options, bool is_single) {
  if (options.load.cluster != nullptr) fail("under an MPI launcher, a server has one model and does not sleep");
  forget_variables_of_the_router();
  mallopt(M_ARENA_MAX, 1);             // or each connection's thread may leave scraps in an arena of its own
  mallopt(M_MMAP_THRESHOLD, 1 << 18);  // fixed, so that what a large request or header took always goes back
  std::function<ModelList::Models()> scan = [options] { return routed_models(options); };
  if (is_single) scan = [model = single_model(options)] { return ModelList::Models{model}; };
  const RouterOptions& asked = options.router;
  const auto router = std::make_shared<Router>(
      RouterSettings{.scan = scan,
                     .is_single = is_single,
                     .autoload = asked.autoload || is_single,
                     .most_loaded = asked.most_loaded,
                     .most_waiting = static_cast<size_t>(asked.most_waiting),
                     .longest_stall = asked.stall_seconds > 0 ? Seconds(asked.stall_seconds) : kForever,
                     .ping_seconds = options.serve.ping_seconds,
                     .has_keys = !options.serve.api_keys.empty(),
                     .offline = options.hub.offline,
                     .hub_token = options.hub.token,
                     .build = api_settings(options).build});
  return [router](const HttpRequest& request) { return router->respond(request); };
}

Service service_of_what_is_named(Options options) try {
  options.hub.prefers_presets = true;
  return options.router.sleep_seconds ? routing_service(options, true) : service_of_one_model(options);
} catch (const PresetsFound& presets) {
  log_info("using the presets in {}", presets.path);
  options.router.presets_file = presets.path;
  options.router.are_presets_foreign = true;
  return routing_service(options, false);
}

}  // namespace

int serve_command(const Options& options) {
  const bool is_single = !options.models.empty() || !options.arguments.empty();
  if (is_single) named_model(options);  // a wrong command line fails before the port opens
  if (is_single && !(options.router.models_dir + options.router.presets_file).empty()) {
    log_warning("--models-dir and --models-preset have no effect when a model is named");
  }
  serve(server_settings(options),
        [&] { return is_single ? service_of_what_is_named(options) : routing_service(options, false); });
  return 0;
}

int child_command(const Options& given) {
  RouterLink router(given.serve.host);
  Options options = given;
  options.load.neighbours = &router;
  ServerSettings settings = server_settings(options);
  settings.on_ready = RouterLink::announce_ready;
  serve(settings, [&] { return model_service(load_served_model(options), api_settings(options)); });
  return 0;
}

}  // namespace hearth
