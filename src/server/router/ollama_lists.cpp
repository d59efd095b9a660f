#include "server/router/ollama_lists.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/log.h"
#include "format/gguf.h"
#include "model/load.h"
#include "server/json_text.h"
#include "store/modelfile.h"

namespace hearth {
namespace {

using std::chrono::system_clock;

constexpr size_t kLongestBriefList = 1024;  // a vocabulary is given only on request

std::string modified_at(const RoutedModel& model) {
  return to_rfc3339(model.bytes == 0 ? system_clock::now() : std::chrono::file_clock::to_sys(model.modified));
}

JsonObject details_of(const ModelCard& card) {
  return {{"parent_model", ""},
          {"format", card.format},
          {"family", card.family},
          {"families", JsonList().add(card.family)},
          {"parameter_size", card.parameter_size},
          {"quantization_level", card.quantization}};
}

JsonObject row_of(const RoutedModel& model, const ModelCard& card, size_t bytes) {
  return {{"name", model.name},
          {"model", model.name},
          {"size", bytes},
          {"digest", model.id},
          {"details", details_of(card)}};
}

JsonObject list_stored(ModelList& list) {
  ModelList::Models models = *list.all();
  std::ranges::stable_sort(models, std::greater{}, &RoutedModel::modified);
  JsonList rows;
  for (const RoutedModel& model : models) {
    if (!list.is_listed(model)) continue;
    const ModelCard card = list.card(model);
    rows.add(row_of(model, card, model.bytes)
                 .add("modified_at", modified_at(model))
                 .add("capabilities", JsonText(card.capabilities)));
  }
  return {{"models", rows}};
}

JsonObject list_running(ModelList& list, const std::map<std::string, ModelState>& states) {
  JsonList rows;
  for (const auto& [name, state] : states) {
    const auto model = state.status == ModelStatus::loaded ? list.find(name) : nullptr;
    if (!model) continue;
    const auto expiry = system_clock::now() + std::chrono::duration_cast<system_clock::duration>(state.time_left);
    rows.add(row_of(*model, list.card(*model), state.memory.gpu_bytes + state.memory.host_bytes)
                 .add("expires_at", to_rfc3339(expiry))
                 .add("size_vram", state.memory.gpu_bytes)
                 .add("context_length", state.context));
  }
  return {{"models", rows}};
}

JsonText json_of(const MetadataValue& value) {
  const auto element = [&](size_t i) -> JsonText {
    if (!value.texts.empty()) return value.texts[i];
    if (value.type == ValueType::f32) return static_cast<float>(value.numbers[i]);
    if (value.type == ValueType::f64) return value.numbers[i];
    return value.type == ValueType::boolean ? JsonText(value.integers[i] != 0) : JsonText(value.integers[i]);
  };
  if (!value.is_array) return element(0);
  JsonList list;
  for (size_t i = 0; i < value.size(); ++i) list.add(element(i));
  return list;
}

JsonList tensors_of(const ModelFile& file) {
  JsonList tensors;
  for (const auto& [name, tensor] : file.tensors) {
    std::vector<int64_t> shape{tensor.columns, tensor.rows, tensor.matrices};
    while (shape.size() > 1 && shape.back() == 1) shape.pop_back();
    tensors.add(JsonObject{{"name", name}, {"type", weight_info(tensor.type).name}, {"shape", JsonText(shape)}});
  }
  return tensors;
}

JsonObject info_of(const ModelFile& file, bool verbose) {
  JsonObject info{{"general.parameter_count", file.parameter_count()}};
  for (const auto& [key, value] : file.metadata.entries()) {
    if (key == "general.parameter_count" || key == "tokenizer.chat_template") continue;
    info.add(key, value.size() <= kLongestBriefList || verbose ? json_of(value) : JsonText());
  }
  return info;
}

JsonObject show(ModelList& list, const JsonValue& body) {
  const auto model = list.get(model_named_in(body), Protocol::ollama);
  const ModelCard card = list.card(*model);
  const ModelFile file = model->path.empty() ? ModelFile() : open_model(model->path);
  const OllamaRecipe recipe = model->ollama ? model->ollama->recipe() : OllamaRecipe();
  const bool verbose = body["verbose"].flag() == true;
  const std::string modelfile =
      fmt::format("# To build a new Modelfile on this one, replace the FROM line with:\n# FROM {}\n\n{}", model->name,
                  write_modelfile({{model->path}, recipe}));
  const std::string_view jinja = file.metadata.text("tokenizer.chat_template", "");
  JsonObject answer{{"modelfile", modelfile},
                    {"template", recipe.chat_template.empty() ? jinja : std::string_view(recipe.chat_template)},
                    {"details", details_of(card)},
                    {"model_info", info_of(file, verbose)},
                    {"tensors", tensors_of(file)},
                    {"capabilities", JsonText(card.capabilities)},
                    {"modified_at", modified_at(*model)}};
  const auto add_unless_empty = [&](const char* name, const std::string& text) {
    if (!text.empty()) answer.add(name, text);
  };
  add_unless_empty("parameters", describe_parameters(recipe));
  add_unless_empty("system", recipe.system);
  add_unless_empty("license", fmt::to_string(fmt::join(recipe.licenses, "\n")));
  add_unless_empty("requires", JsonValue::parse_object(recipe.config)["requires"].text());
  if (const std::filesystem::path projector = model->ollama ? model->ollama->file("projector") : "";
      !projector.empty()) {
    try {
      answer.add("projector_info", info_of(read_gguf(projector), verbose));
    } catch (const Error& error) {
      log_debug("{}", error.what());  // the model runs without it
    }
  }
  JsonList messages;
  for (const auto& [role, content] : recipe.messages) messages.add(JsonObject{{"role", role}, {"content", content}});
  if (!messages.empty()) answer.add("messages", messages);
  return answer;
}

}  // namespace

std::optional<HttpResponse> describe_to_ollama(const HttpRequest& request, ModelList& models,
                                               const std::function<std::map<std::string, ModelState>()>& states) {
  if (!request.path.starts_with("/api/")) return std::nullopt;
  const std::string route = request.method + ' ' + request.path;
  const auto answer = [](JsonObject json) { return HttpResponse{.body = std::move(json).str()}; };
  if (route == "GET /api/version") return answer({{"version", kOllamaVersion}});
  if (route == "GET /api/tags") return answer(list_stored(models));
  if (route == "GET /api/ps") return answer(list_running(models, states()));
  if (route == "POST /api/show") return answer(show(models, JsonValue::parse_object(request.body)));
  return std::nullopt;
}

}  // namespace hearth
