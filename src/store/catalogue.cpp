#include "store/catalogue.h"

#include <set>

#include "base/ascii.h"
#include "base/error.h"
#include "base/log.h"
#include "format/safetensors.h"
#include "store/choice.h"
#include "store/hash.h"
#include "store/hub_cache.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

using Entries = std::vector<CatalogueEntry>;

std::vector<std::string> weight_files(const fs::path& path) {
  if (!fs::is_directory(path)) return parts_of(path);
  if (fs::exists(path / kSafetensorsName)) return {path / kSafetensorsName};
  std::vector<std::string> files{path / kSafetensorsIndexName};
  for (const std::string& shard : shard_names(files.front())) files.push_back(path / shard);
  return files;
}

// One place that cannot be read hides no other.
void try_listing(std::string_view place, const std::function<void()>& list) try {
  list();
} catch (const std::runtime_error& error) {
  log_warning("{} is left out: {}", place, error.what());
}

std::vector<std::string> whole_ggufs(const fs::path& folder, const std::vector<std::string>& paths,
                                     std::string_view tag) {
  std::vector<std::string> found = rank_by_tag(gguf_candidates(paths), tag);
  std::erase_if(found, [&](const std::string& path) { return !holds_all(folder, parts_of(path)); });
  return found;
}

void list_folder(std::string folder, Entries& entries) {
  const std::string given = folder;
  std::string tag;
  if (const size_t colon = folder.rfind(':'); !fs::exists(folder) && colon != folder.npos) {
    tag = folder.substr(colon + 1, folder.find('/', colon) - colon - 1);
    folder.erase(colon, tag.size() + 1);
  }
  if (!fs::is_directory(folder)) fail("--models-dir: there is no folder {}", given);
  for (const fs::path& path : std::set<fs::path>(fs::directory_iterator(folder), {})) {
    try_listing(path.string(), [&] {
      const std::string name = path.filename();
      if (name.starts_with('.')) return;
      if (!fs::is_directory(path)) {
        if (!whole_ggufs(folder, {name}, tag).empty()) entries.push_back(entry_for_path(model_name_of(name), path));
      } else if (const auto files = whole_ggufs(path, files_in(path), tag); !files.empty()) {
        entries.push_back(entry_for_path(name, path / files.front()));
      } else if (tag.empty() && holds_checkpoint(path)) {
        entries.push_back(entry_for_path(name, path));
      }
    });
  }
}

void list_ollama(Entries& entries) {
  for (OllamaModel& model : ollama_models()) {
    entries.push_back({Shelf::ollama, model.name.brief(), model.file("model"), sha256_of(model.manifest.text),
                       model.manifest.bytes(), fs::last_write_time(model.manifest_path), std::move(model)});
  }
}

// A file goes by its label without "UD-", as in llama.cpp, or by as much more of its name as tells it from another.
void list_repo(const std::string& repo, Entries& entries) {
  std::set<std::string> paths, names;
  const auto add = [&](const std::string& name, const fs::path& path) {
    if (!names.insert(name).second) return false;
    entries.push_back(entry_for_path(name, path));
    entries.back().shelf = Shelf::hub;
    return true;
  };
  for (const fs::path& snapshot : CachedRepo(repo).snapshots()) {
    std::vector<std::string> files = whole_ggufs(snapshot, files_in(snapshot), "");
    std::ranges::stable_sort(files, {}, [](const std::string& file) { return model_name_of(file).size(); });
    for (const std::string& file : files) {
      if (!paths.insert(file).second) continue;
      const std::string label = label_of(file);
      for (const std::string& tag : {label.substr(label.starts_with("UD-") ? 3 : 0), label, model_name_of(file)}) {
        if (add(repo + ':' + tag, snapshot / file)) break;
      }
    }
    if (holds_checkpoint(snapshot)) add(repo, snapshot);
  }
}

std::string repo_of(std::string_view name) { return std::string(name.substr(0, name.find(':'))); }

int hub_fit(const CatalogueEntry& entry, std::string_view name) {
  for (const std::string_view host : {"hf.co/", "huggingface.co/"}) {
    if (name.starts_with(host)) name.remove_prefix(host.size());
  }
  const std::string own = lower_case(entry.name), repo = repo_of(own);
  if (name == own) return kSameName;
  if (repo_of(name) != repo) return 0;
  if (name == repo) return own.ends_with(":q4_k_m") ? 3 : own.ends_with(":q8_0") ? 2 : 1;
  const std::string tag(name.substr(repo.size() + 1));
  if (own == repo || rank_by_tag({entry.path.filename()}, tag).empty()) return 0;
  return tag == lower_case(label_of(entry.path)) ? kSameName : 1;
}

const fs::path& stamped_path(const CatalogueEntry& entry) {
  return entry.ollama ? entry.ollama->manifest_path : entry.path;
}

}  // namespace

bool CatalogueEntry::is_current() const {
  std::error_code gone;
  return stamped_path(*this).empty() || fs::last_write_time(stamped_path(*this), gone) == modified;
}

CatalogueEntry entry_for_path(std::string name, const fs::path& path) {
  CatalogueEntry entry{.name = std::move(name), .path = path, .modified = fs::last_write_time(path)};
  for (const std::string& file : weight_files(path)) entry.bytes += fs::file_size(file);
  entry.id = sha256_of(fs::canonical(path).string() + '\n' + std::to_string(entry.bytes) + '\n' +
                       std::to_string(entry.modified.time_since_epoch().count()));
  return entry;
}

Entries list_catalogue(const std::string& models_dir) {
  Entries entries;
  if (!models_dir.empty()) list_folder(models_dir, entries);
  try_listing("Ollama's store", [&] { list_ollama(entries); });
  try_listing("the Hugging Face cache", [&] {
    for (const std::string& repo : CachedRepo::names()) try_listing(repo, [&] { list_repo(repo, entries); });
  });
  return entries;
}

int name_fit(const CatalogueEntry& entry, std::string_view name) {
  if (name == entry.name) return kSameName + 1;
  if (entry.ollama) return OllamaName::parse(name) == entry.ollama->name ? kSameName : 0;
  std::string plain = lower_case(name);
  if (plain.ends_with(":latest")) plain.resize(plain.rfind(':'));  // Ollama's clients add it
  if (entry.shelf == Shelf::hub) return hub_fit(entry, plain);
  return plain == lower_case(entry.name) ? kSameName : 0;
}

void remove_entry(const CatalogueEntry& entry) {
  if (entry.ollama) return remove_model(*entry.ollama);
  if (entry.shelf != Shelf::hub) fail("{} is no download, and Hearth deletes no other files", entry.name);
  const CachedRepo repo(repo_of(entry.name));
  std::vector<std::string> paths;
  for (const fs::path& snapshot : repo.snapshots()) {
    for (const fs::path file : weight_files(entry.path)) {
      if (const fs::path inside = file.lexically_relative(snapshot); *inside.begin() != "..") paths.push_back(inside);
    }
  }
  repo.remove(paths);
}

}  // namespace hearth
