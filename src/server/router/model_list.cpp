#include "server/router/model_list.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/log.h"
#include "server/json_value.h"

namespace hearth {
namespace {

const RoutedModel* find_among(const ModelList::Models& models, std::string_view name, int least_fit) {
  const RoutedModel* named = find_by_name(models, name, least_fit);
  if (named && named->name == name) return named;
  for (const RoutedModel& model : models) {
    if (std::ranges::count(model.aliases, name) != 0) return &model;
  }
  return named;
}

}  // namespace

std::string RoutedModel::launch_id() const { return fmt::format("{} {}", id, fmt::join(arguments, " ")); }

ModelList::ModelList(std::function<Models()> scan, bool is_single)
    : scan_(std::move(scan)), is_single_(is_single), models_(std::make_shared<const Models>(scan_())) {}

std::shared_ptr<const ModelList::Models> ModelList::known() {
  const std::scoped_lock lock(mutex_);
  return models_;
}

std::shared_ptr<const ModelList::Models> ModelList::all() {
  if (is_single_) return known();
  const auto fresh = std::make_shared<const Models>(scan_());
  const std::scoped_lock lock(mutex_);
  return models_ = fresh;
}

std::shared_ptr<const RoutedModel> ModelList::find(std::string_view name, int least_fit) {
  std::shared_ptr<const Models> models = known();
  if (is_single_) return {models, &models->front()};
  const RoutedModel* model = find_among(*models, name, least_fit);
  if (!model || !model->is_current()) {
    models = all();
    model = find_among(*models, name, least_fit);
  }
  return {models, model};
}

std::shared_ptr<const RoutedModel> ModelList::get(std::string_view name, Protocol protocol, int least_fit) {
  if (name.empty() && !is_single_) fail("model name is missing from the request; GET /v1/models lists the names");
  auto model = find(name, least_fit);
  if (!model) throw ApiError(protocol == Protocol::ollama ? 404 : 400, fmt::format("model '{:.200}' not found", name));
  return model;
}

ModelCard ModelList::card(const RoutedModel& model) {
  const std::scoped_lock lock(cards_mutex_);
  const auto [entry, is_new] = cards_.try_emplace(model.id);
  ModelCard& card = entry->second;
  if (!is_new || model.path.empty()) return card;
  try {
    card = read_card(model.path);
    // Ollama counts the weights for images too.
    const JsonValue config = JsonValue::parse_object(model.ollama ? model.ollama->recipe().config : "{}");
    if (!config["model_type"].text().empty()) card.parameter_size = config["model_type"].text();
  } catch (const std::exception& error) {
    log_debug("{}: {}", model.name, error.what());
  }
  return card;
}

bool ModelList::is_listed(const RoutedModel& model) {
  return model.shelf != Shelf::hub || model.path.extension() == ".gguf" || !card(model).family.empty();
}

}  // namespace hearth
