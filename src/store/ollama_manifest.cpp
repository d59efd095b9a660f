#include "store/ollama_manifest.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "format/json_file.h"
#include "store/hash.h"

namespace hearth {
namespace {

using nlohmann::json;

constexpr std::string_view kLayerPrefix = "application/vnd.ollama.image.";
constexpr std::string_view kDigestPrefix = "sha256:";
constexpr const char* kConfigType = "application/vnd.docker.container.image.v1+json";

std::string hash_of(const json& entry, std::string_view source) {
  const std::string digest = entry.at("digest");
  if (!digest.starts_with(kDigestPrefix) || !is_hash(digest.substr(kDigestPrefix.size()), 64)) {
    fail("{} has a digest that is no SHA-256", source);
  }
  return digest.substr(kDigestPrefix.size());
}

std::string digest_of(const OllamaLayer& layer) { return std::string(kDigestPrefix) + layer.hash; }

json entry_of(const OllamaLayer& layer) {
  return {{"mediaType", layer.kind == "config" ? kConfigType : std::string(kLayerPrefix) + layer.kind},
          {"digest", digest_of(layer)},
          {"size", layer.size}};
}

std::string checked_object(std::string text, std::string_view source) {
  if (!parse_json(text, source).is_object()) fail("{} is not a JSON object", source);
  return text;
}

std::string merged(const std::string& base, const std::string& changes) {
  json all = json::parse(base);
  all.merge_patch(json::parse(changes));
  return all.dump();
}

}  // namespace

OllamaManifest OllamaManifest::parse(std::string text, std::string_view source) try {
  const json document = parse_json(text, source);
  OllamaManifest manifest{.text = std::move(text)};
  if (document.contains("manifests")) {
    for (const char* runner : {"llamacpp", "ggml", ""}) {
      for (const json& entry : document["manifests"]) {
        if (*runner == '\0' || entry.value("runner", "") == runner) manifest.variants.push_back(hash_of(entry, source));
      }
    }
    return manifest;
  }
  for (const json& entry : document.at("layers")) {
    std::string kind = entry.at("mediaType");
    if (kind.starts_with(kLayerPrefix)) kind.erase(0, kLayerPrefix.size());
    manifest.layers.push_back({kind, hash_of(entry, source), entry.at("size")});
  }
  if (const json config = document.value("config", json::object()); !config.value("digest", "").empty()) {
    manifest.layers.push_back({"config", hash_of(config, source), config.at("size")});
  }
  return manifest;
} catch (const json::exception&) {
  fail("{} is not a manifest as Ollama writes them", source);
}

const OllamaLayer* OllamaManifest::find(std::string_view kind) const {
  const auto found = std::ranges::find(layers, kind, &OllamaLayer::kind);
  return found == layers.end() ? nullptr : &*found;
}

size_t OllamaManifest::bytes() const {
  size_t sum = 0;
  for (const OllamaLayer& layer : layers) sum += layer.size;
  return sum;
}

OllamaRecipe read_recipe(const std::filesystem::path& root, const OllamaManifest& manifest) {
  OllamaRecipe recipe;
  for (const OllamaLayer& layer : manifest.layers) {
    const std::string path = blob_path(root, layer.hash);
    if (layer.kind == "system") recipe.system = read_file(path);
    if (layer.kind == "template") recipe.chat_template = read_file(path);
    if (layer.kind == "license") recipe.licenses.push_back(read_file(path));
    if (layer.kind == "params") recipe.parameters = checked_object(read_file(path), path);
    if (layer.kind == "config") recipe.config = checked_object(read_file(path), path);
    if (layer.kind != "messages") continue;
    try {
      for (const json& each : read_json(path)) recipe.messages.push_back({each.at("role"), each.value("content", "")});
    } catch (const json::exception&) {
      fail("{} is not a list of messages", path);
    }
  }
  return recipe;
}

OllamaRecipe inherit(OllamaRecipe base, const OllamaRecipe& changes) {
  if (!changes.system.empty()) base.system = changes.system;
  if (!changes.messages.empty()) base.messages = changes.messages;
  if (!changes.chat_template.empty()) base.chat_template = changes.chat_template;
  for (const std::string& license : changes.licenses) {
    if (std::ranges::count(base.licenses, license) == 0) base.licenses.push_back(license);
  }
  base.parameters = merged(base.parameters, changes.parameters);
  base.config = merged(base.config, changes.config);
  return base;
}

std::string token_in(std::string_view answer) try {
  return parse_json(answer, "the registry's answer to a login").at("token");
} catch (const json::exception&) {
  fail("the registry's answer to a login has no token");
}

NewManifest compose_manifest(std::vector<OllamaLayer> weights, const OllamaRecipe& recipe) {
  NewManifest made{{.layers = std::move(weights)}};
  const auto add = [&](const char* kind, const std::string& content) {
    if (content.empty() || content == "{}") return;
    made.manifest.layers.push_back({kind, sha256_of(content), content.size()});
    made.small_blobs.push_back(content);
  };
  add("template", recipe.chat_template);
  add("system", recipe.system);
  for (const std::string& license : recipe.licenses) add("license", license);
  add("params", recipe.parameters);
  json messages;
  for (const auto& [role, content] : recipe.messages) messages.push_back({{"role", role}, {"content", content}});
  if (!messages.is_null()) add("messages", messages.dump());

  json document = {{"schemaVersion", 2}, {"mediaType", kManifestType}};
  json config = json::parse(recipe.config);
  config["rootfs"] = {{"type", "layers"}};
  for (const OllamaLayer& layer : made.manifest.layers) {
    document["layers"].push_back(entry_of(layer));
    config["rootfs"]["diff_ids"].push_back(digest_of(layer));
  }
  add("config", config.dump());
  document["config"] = entry_of(made.manifest.layers.back());
  made.manifest.text = document.dump();
  return made;
}

}  // namespace hearth
