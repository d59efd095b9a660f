#include "server/router/creation.h"

#include <array>

#include "base/cpu_topology.h"
#include "base/error.h"
#include "format/gguf.h"
#include "format/quantize/quantize.h"
#include "model/load.h"
#include "server/json_text.h"
#include "server/router/child.h"
#include "server/router/model_card.h"
#include "store/choice.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

using Layers = std::vector<OllamaLayer>;

bool is_part_of_recipe(const OllamaLayer& layer) {
  return std::ranges::count(std::array{"template", "system", "license", "params", "messages", "config"}, layer.kind) !=
         0;
}

bool is_one_file(const fs::path& path) { return !fs::is_directory(path) && !SplitName::parse(path.string()); }

OllamaLayer converted(const ModelFile& model) {
  return add_weights([&](const fs::path& path) { write_gguf(model, path); });
}

// A download never changes, so its bytes can be shared. A file of the user's own may be overwritten in place.
OllamaLayer stored(const CatalogueEntry& entry) {
  return add_weights([&](const fs::path& path) {
    std::error_code no_link;
    if (entry.shelf == Shelf::hub) fs::create_hard_link(fs::canonical(entry.path), path, no_link);
    if (!fs::exists(path)) fs::copy_file(entry.path, path);
  });
}

ModelFile quantized_to(const ModelFile& model, const std::string& type) {
  const std::optional<Mix> mix = find_mix(type);
  if (!mix) fail("'{:.40}' is not a type that Hearth writes; these are: {}", type, mix_names());
  for (const auto& [name, tensor] : model.tensors) {
    if (weight_info(tensor.type).block_weights != 1) fail("only a model of F32, F16 or BF16 weights can be quantized");
  }
  return quantized(model, {*mix}, default_thread_count());
}

// Gives the uploads their names back in `folder`. A projector becomes a layer, and the model's path is returned.
fs::path lay_out(const std::map<std::string, std::string>& files, const fs::path& folder, Layers& layers) {
  std::vector<fs::path> models;
  for (const auto& [name, hash] : files) {
    const fs::path blob = blob_path(ollama_root(), hash), link = folder / name;
    if (!fs::exists(blob)) fail("blob sha256:{} has not been uploaded", hash);
    if (name.empty() || name.starts_with('.') || name.find('/') != name.npos)
      fail("'{:.200}' is no plain file name", name);
    fs::create_symlink(fs::absolute(blob), link);
    const auto split = SplitName::parse(name);
    if (!files.contains(kConfigName) && (!split || split->part == 1)) models.push_back(link);
  }
  if (files.contains(kConfigName)) return folder;
  std::erase_if(models, [&](const fs::path& path) {
    if (read_gguf(path).metadata.text("general.architecture", "") != "clip") return false;
    layers.push_back({"projector", files.at(path.filename()), fs::file_size(path)});
    return true;
  });
  if (models.size() != 1) fail("the files hold {} models, not one", models.size());
  return models.front();
}

std::string config_of(const ModelCard& card) {
  return JsonObject{{"model_format", "gguf"},
                    {"model_family", card.family},
                    {"model_families", JsonList().add(card.family)},
                    {"model_type", card.parameter_size},
                    {"file_type", card.quantization},
                    {"architecture", "amd64"},  // what Ollama writes on every machine
                    {"os", "linux"}}
      .str();
}

void save(const OllamaName& name, const OllamaManifest& manifest, std::span<const std::string> small_blobs = {}) {
  if (!save_model(name, manifest, small_blobs)) fail("a blob that {} needs was deleted meanwhile", name.brief());
}

}  // namespace

void create_model(const Creation& order, const std::function<void(const std::string&)>& report) {
  const OllamaModel* parent = order.base && order.base->ollama ? &*order.base->ollama : nullptr;
  const PrivateFolder folder;
  Layers layers;
  report("gathering model components");
  const fs::path source = order.base ? order.base->path : lay_out(order.files, folder.path(), layers);
  if (source.empty()) fail("{} has no weights on this machine", order.base->name);
  ModelFile model = open_model(source);
  if (model.tensors.empty()) fail("the model has no weights");

  std::optional<OllamaLayer> weights;
  if (!order.quantization.empty()) {
    model = quantized_to(model, order.quantization);
    report("quantizing to " + quantization_of(model));
    weights = converted(model);
  } else if (!is_one_file(source)) {
    report("converting model");
    weights = converted(model);
  } else if (!parent) {
    weights = order.base ? stored(*order.base)
                         : OllamaLayer{"model", order.files.at(source.filename()), fs::file_size(source)};
  }
  OllamaRecipe recipe = parent ? parent->recipe() : OllamaRecipe();
  if (weights) {
    layers.insert(layers.begin(), *weights);
    recipe = inherit(recipe, {.config = config_of(card_of(model))});
  }
  for (const OllamaLayer& layer : parent ? parent->manifest.layers : Layers()) {
    if (is_part_of_recipe(layer) || (weights && layer.kind == "model")) continue;
    share_layer(*parent, layer);
    layers.push_back(layer);
  }

  report("writing manifest");
  const NewManifest made = compose_manifest(layers, inherit(recipe, order.changes));
  save(order.name, made.manifest, made.small_blobs);
  std::vector<std::string> uploads;
  for (const auto& [name, hash] : order.files) uploads.push_back(hash);
  discard_blobs(uploads);
}

void copy_model(const CatalogueEntry& source, const OllamaName& name) {
  if (!source.ollama) return create_model({.name = name, .base = source}, [](const std::string&) {});
  for (const OllamaLayer& layer : source.ollama->manifest.layers) share_layer(*source.ollama, layer);
  save(name, source.ollama->manifest);
}

}  // namespace hearth
