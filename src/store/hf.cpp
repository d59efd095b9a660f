#include "store/hf.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "format/gguf_header.h"
#include "format/model_file.h"
#include "format/safetensors.h"
#include "store/choice.h"
#include "store/hub_cache.h"
#include "store/paths.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

constexpr std::array kCheckpointExtras = {"generation_config.json",  "tokenizer.json",      "tokenizer_config.json",
                                          "special_tokens_map.json", "chat_template.jinja", "chat_template.json"};

constexpr const char* kPresetsName = "preset.ini";

struct Wanted {
  std::string repo;
  std::string tag;
  std::string file;
  bool prefers_presets = false;
};

bool is_name(std::string_view part) {
  return !part.empty() && part.front() != '.' && std::ranges::all_of(part, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
  });
}

Wanted parse(const HfRequest& request) {
  std::string_view text = trimmed(request.repo);
  for (const std::string_view pasted : {"https://", "huggingface.co/", "hf.co/"}) {
    if (text.starts_with(pasted)) text.remove_prefix(pasted.size());
  }
  const std::string_view repo = text.substr(0, text.find(':'));
  const std::string_view tag = text.substr(std::min(repo.size() + 1, text.size()));
  const size_t slash = repo.find('/');
  if (slash == std::string_view::npos || !is_name(repo.substr(0, slash)) || !is_name(repo.substr(slash + 1))) {
    fail("-hf takes OWNER/REPO or OWNER/REPO:TAG, not \"{}\"", text);
  }
  return {std::string(repo), std::string(tag == "latest" ? "" : tag), request.file, request.prefers_presets};
}

std::string token_for(const HfRequest& request) {
  return std::string(trimmed(request.token.empty() ? saved_hub_token() : request.token));
}

// A repository's presets stand in for its models, unless the request picks one of those.
bool means_presets(const std::vector<std::string>& paths, const Wanted& wanted) {
  if (!wanted.file.empty() || std::ranges::count(paths, kPresetsName) == 0) return false;
  return (wanted.prefers_presets && wanted.tag.empty()) || rank_by_tag(gguf_candidates(paths), wanted.tag).empty();
}

std::optional<fs::path> find_in(const fs::path& snapshot, const Wanted& wanted) {
  if (!wanted.file.empty()) {
    return holds_all(snapshot, parts_of(wanted.file)) ? std::optional(snapshot / wanted.file) : std::nullopt;
  }
  const std::vector<std::string> paths = files_in(snapshot);
  if (means_presets(paths, wanted)) return snapshot / kPresetsName;
  for (const std::string& path : rank_by_tag(gguf_candidates(paths), wanted.tag)) {
    if (holds_all(snapshot, parts_of(path)) && is_full_model(snapshot / path)) return snapshot / path;
  }
  if (wanted.tag.empty() && holds_checkpoint(snapshot)) return snapshot;
  return {};
}

std::optional<fs::path> find_cached(const CachedRepo& cache, const Wanted& wanted) {
  for (const fs::path& snapshot : cache.snapshots()) {
    if (auto found = find_in(snapshot, wanted)) return found;
  }
  return {};
}

// The weights come last, so that a folder which has them is complete.
fs::path fetch_checkpoint(HubRepo& hub, const CachedRepo& cache, const Wanted& wanted) {
  const std::vector<std::string> paths = hub.paths();
  const auto listed = [&](std::string_view path) { return std::ranges::find(paths, path) != paths.end(); };
  if (!listed(kConfigName) || !(listed(kSafetensorsName) || listed(kSafetensorsIndexName))) {
    fail("{} has neither a GGUF file nor safetensors with a {}", wanted.repo, kConfigName);
  }
  if (!wanted.tag.empty()) {
    fail("{} has only safetensors; leave out :{}, or make that file with `hearth quantize`", wanted.repo, wanted.tag);
  }
  cache.fetch(hub, kConfigName);
  for (const char* extra : kCheckpointExtras) {
    if (listed(extra)) cache.fetch(hub, extra);
  }
  fs::path snapshot = cache.snapshot(hub.commit());
  if (listed(kSafetensorsName)) {
    cache.fetch(hub, std::string(kSafetensorsName));
  } else {
    cache.fetch(hub, std::string(kSafetensorsIndexName));
    for (const std::string& shard : shard_names(snapshot / kSafetensorsIndexName)) cache.fetch(hub, shard);
  }
  return snapshot;
}

fs::path fetch_model(HubRepo& hub, const CachedRepo& cache, const Wanted& wanted) {
  const auto fetch_parts = [&](const std::string& path) {
    for (const std::string& part : parts_of(path)) cache.fetch(hub, part);
    return cache.snapshot(hub.commit()) / path;
  };
  if (!wanted.file.empty()) return fetch_parts(wanted.file);
  if (means_presets(hub.paths(), wanted)) return fetch_parts(kPresetsName);
  const std::vector<std::string> candidates = gguf_candidates(hub.paths());
  if (candidates.empty()) return fetch_checkpoint(hub, cache, wanted);
  for (const std::string& path : rank_by_tag(candidates, wanted.tag)) {
    if (fs::path file = fetch_parts(path); is_full_model(file)) return file;
  }
  fail_unmatched(wanted.repo, wanted.tag, candidates);
}

// The model runs without it, only slower.
void fetch_drafter(HubRepo& hub, const CachedRepo& cache, const fs::path& model) try {
  const std::string drafter = drafter_for(model.lexically_relative(cache.snapshot(hub.commit())), hub.paths());
  if (!drafter.empty()) cache.fetch(hub, drafter);
} catch (const Error& error) {
  log_warning("{}; going on without that drafter", error.what());
}

GgufHeader read_header(HubRepo& hub, const std::string& path) {
  constexpr size_t kFirstBytes = 1 << 20, kMostBytes = 256 << 20;
  const Download& file = hub.file(path);
  const auto start = std::make_shared<std::string>();
  for (size_t size = kFirstBytes; size <= kMostBytes; size *= 2) {
    hub.read_start(file, std::min(size, file.size), *start);
    if (auto header = parse_gguf_start(*start, file.size, path, start)) return std::move(*header);
  }
  fail("the header of {} is over {} MiB", path, kMostBytes >> 20);
}

}  // namespace

bool is_offline(const HfRequest& request) {
  return request.offline || is_set_to_true({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
}

std::vector<HubGguf> list_hub_ggufs(const HfRequest& request) {
  const Wanted wanted = parse(request);
  if (is_offline(request)) fail("listing {} needs the hub, and downloads are off", wanted.repo);
  const auto hub = std::make_shared<HubRepo>(wanted.repo, token_for(request));
  const std::vector<std::string> candidates = gguf_candidates(hub->paths());
  std::vector<HubGguf> files;
  for (const std::string& path : wanted.file.empty() ? rank_by_tag(candidates, wanted.tag) : std::vector{wanted.file}) {
    size_t bytes = 0;
    for (const std::string& part : parts_of(path)) bytes += hub->file(part).size;
    files.push_back({path, label_of(path), bytes, [hub, path] {
                       ModelFile model;
                       for (const std::string& part : parts_of(path)) {
                         GgufHeader header = read_header(*hub, part);
                         if (part == path) model.metadata = std::move(header.metadata);
                         for (GgufHeader::Entry& entry : header.tensors) model.add(std::move(entry.shape));
                       }
                       return model;
                     }});
  }
  if (files.empty()) fail_unmatched(wanted.repo, wanted.tag, candidates);
  return files;
}

fs::path resolve_hf(const HfRequest& request, const DownloadWatcher& watcher) {
  const Wanted wanted = parse(request);
  const CachedRepo cache(wanted.repo);
  if (is_offline(request)) {
    if (auto found = find_cached(cache, wanted)) return *found;
    fail("{} is not in {}, and downloads are off (--offline or HF_HUB_OFFLINE)", request.repo,
         hub_cache_root().string());
  }
  try {
    HubRepo hub(wanted.repo, token_for(request), watcher);
    fs::path model = fetch_model(hub, cache, wanted);
    if (request.with_drafter) fetch_drafter(hub, cache, model);
    cache.set_main(hub.commit());  // only now, so that a failed download hides nothing from other clients
    return model;
  } catch (const std::runtime_error& error) {
    const auto found = find_cached(cache, wanted);
    if (!found) throw;
    log_warning("{}; using the copy in the cache", error.what());
    return *found;
  }
}

}  // namespace hearth
