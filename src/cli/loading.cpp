#include "cli/loading.h"

#include <algorithm>
#include <cmath>

#include "cli/recipes.h"
#include "device/cpu/cpu_device.h"
#include "model/drafters/drafter.h"
#include "model/load.h"
#include "store/local.h"

namespace hearth {
namespace {

bool looks_like_a_repository(const std::string& name) {
  const std::filesystem::path path = name.substr(0, name.find(':'));
  std::error_code unreadable;
  return std::ranges::count(name, '/') == 1 && path.is_relative() && path.extension() != ".gguf" &&
         !std::filesystem::exists(path.parent_path(), unreadable) && !find_in_ollamas_store(name);
}

void apply_override(Metadata& metadata, const KeyOverride& change) {
  const MetadataValue* old = metadata.find(change.key);
  const bool is_text = std::holds_alternative<std::string>(change.value);
  if (old != nullptr && old->size() != 0 && old->texts.empty() == is_text) {
    fail("--override-kv: {} is {} in this model", change.key, is_text ? "a number" : "a text");
  }
  if (const auto* integer = std::get_if<int64_t>(&change.value)) {
    const ValueType fresh = *integer >= 0 && *integer <= UINT32_MAX ? ValueType::u32 : ValueType::i64;
    metadata.set_integer(change.key, *integer, old != nullptr && !old->integers.empty() ? old->type : fresh);
  } else if (const auto* number = std::get_if<float>(&change.value)) {
    metadata.set_number(change.key, *number);
  } else if (const auto* flag = std::get_if<bool>(&change.value)) {
    metadata.set_flag(change.key, *flag);
  } else {
    metadata.set_text(change.key, std::get<std::string>(change.value));
  }
}

void check_weights(const Tensor& tensor) {
  const int64_t rows = tensor.rows * tensor.matrices, at_once = (1 << 16) / tensor.columns + 1;
  std::vector<uint8_t> stored(at_once * tensor.row_bytes());
  std::vector<float> weights;
  for (int64_t row = 0; row < rows; row += at_once) {
    const int64_t count = std::min(at_once, rows - row);
    tensor.read_rows(row, count, stored.data());
    weights.resize(count * tensor.columns);
    decode_weights(tensor.type, stored.data(), std::ssize(weights), weights.data());
    if (!std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); })) {
      fail("tensor {} has a weight that is not finite, so the file is damaged", tensor.name);
    }
  }
}

}  // namespace

PresetsFound::PresetsFound(const std::string& repository, std::string path)
    : Error(repository + " holds presets, not a model; `hearth serve -hf " + repository + "` offers their models"),
      path(std::move(path)) {}

std::vector<ModelSource> named_models(const Options& options) {
  std::vector<ModelSource> models = options.models;
  for (const std::string& name : options.arguments) models.push_back({name, looks_like_a_repository(name)});
  if (models.empty()) fail("name a model with -m FILE or -hf OWNER/REPO, such as -hf ibm-granite/granite-4.0-350m");
  return models;
}

ModelSource named_model(const Options& options) {
  if (options.arguments.size() > (options.models.empty() ? 1 : 0)) {
    fail("unexpected argument '{}': the model is already named", options.arguments.back());
  }
  return named_models(options).back();
}

std::string locate_model(const ModelSource& source, const Options& options) {
  if (source.from_hub) {
    HfRequest request = options.hub;
    request.repo = source.name;
    const std::filesystem::path path = resolve_hf(request);
    if (path.extension() == ".ini") throw PresetsFound(source.name, path);
    return path;
  }
  if (source.name.starts_with("random:")) return source.name;
  if (const auto stored = find_in_ollamas_store(source.name)) return stored->runnable_weights();
  const std::filesystem::path path = resolve_local(source.name);
  if (std::error_code unreadable; !path.has_parent_path() && !std::filesystem::exists(path, unreadable)) {
    fail(
        "there is no file or folder '{}' here; a model to download is named as -hf OWNER/REPO[:TAG], and `hearth pull` "
        "fetches Ollama's",
        source.name);
  }
  return path.string();
}

ModelFile open_located(const std::string& location, const Options& options) {
  ModelFile file = open_model(location, options.direct_io ? ReadMode::direct : ReadMode::cached);
  for (const KeyOverride& change : options.key_overrides) apply_override(file.metadata, change);
  if (options.check_tensors) {
    for (const auto& [name, tensor] : file.tensors) check_weights(tensor);
  }
  return file;
}

void prepare_process(const MemoryOptions& memory) {
  if (!memory.cpus.empty()) restrict_to_cpus(memory.cpus);
  if (memory.numa == Numa::isolate) restrict_to_cpus(cpus_of_this_node());
  if (memory.numa == Numa::distribute) interleave_memory();
  if (memory.niceness) set_niceness(*memory.niceness);
  lock_new_pages(memory.lock);
  hold_to_instruction_set(memory.instruction_set);
}

LoadSettings with_located_drafter(const ModelFile& file, const std::string& location, const Options& options) {
  LoadSettings load = options.load;
  if (load.drafter.use == DrafterSettings::Use::none) return load;
  if (options.drafting.drafter) {
    Options own = options;
    own.hub = {.token = options.hub.token, .offline = options.hub.offline};  // the rest concerns the model
    load.drafter.source = locate_model(*options.drafting.drafter, own);
  } else if (!location.empty() && !holds_drafter(file)) {
    const auto stored = find_in_ollamas_store(named_model(options).name);
    load.drafter.source = stored ? stored->file("draft") : location.ends_with(".gguf") ? drafter_beside(location) : "";
  }
  return load;
}

std::unique_ptr<Chat> load_chat(const ModelFile& file, const Options& options, const std::string& location) {
  const SamplingSettings defaults = options.sampling.or_else(recommended_sampling(file.metadata));
  auto engine = std::make_unique<Engine>(load_runner(file, with_located_drafter(file, location, options)), defaults,
                                         options.engine);
  const SamplingSettings& used = engine->defaults();
  log_info("sampling: temperature {}, top-k {}, top-p {}, min-p {}, repeat penalty {}", *used.temperature, *used.top_k,
           *used.top_p, *used.min_p, *used.repeat_penalty);
  return std::make_unique<Chat>(file, std::move(engine), options.chat);
}

}  // namespace hearth
