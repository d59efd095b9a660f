#include "store/ollama_store.h"

#include <algorithm>

#include "base/file.h"
#include "base/log.h"
#include "store/hash.h"
#include "store/paths.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

constexpr const char* kServiceRoot = "/usr/share/ollama/.ollama/models";

// In a folder of its own: Ollama deletes what it does not know from blobs/.
FileLock lock(const fs::path& root, const std::string& name) {
  make_folder(root / ".locks");
  return FileLock(root / ".locks" / name);
}

FileLock lock_manifests(const fs::path& root) { return lock(root, "manifests"); }

// Later releases of Ollama write the first folder, which goes before the second.
std::vector<fs::path> manifest_paths(const fs::path& root, fs::directory_options options) {
  std::vector<fs::path> paths;
  for (const char* folder : {"manifests-v2", "manifests"}) {
    if (std::error_code closed; !fs::is_directory(root / folder, closed)) continue;
    const auto first = std::ssize(paths);
    for (fs::recursive_directory_iterator
             entry(root / folder, options | fs::directory_options::follow_directory_symlink),
         end;
         entry != end; ++entry) {
      if (entry.depth() < 3) continue;
      entry.disable_recursion_pending();
      if (std::error_code broken; entry->is_regular_file(broken)) paths.push_back(entry->path());
    }
    std::sort(paths.begin() + first, paths.end());
  }
  return paths;
}

std::optional<OllamaName> name_at(const fs::path& manifest) {
  const fs::path model = manifest.parent_path(), owner = model.parent_path();
  return OllamaName::parse((owner.parent_path().filename() / owner.filename() / model.filename()).string() + ':' +
                           manifest.filename().string());
}

OllamaManifest read_manifest(const fs::path& path) { return OllamaManifest::parse(read_file(path), path.string()); }

// Every blob that a manifest needs, also to be read itself.
std::vector<std::string> blobs_of(const fs::path& root, const fs::path& path) {
  const OllamaManifest manifest = read_manifest(path);
  std::vector<std::string> hashes = manifest.variants;
  hashes.push_back(sha256_of(manifest.text));  // it may be a link to a blob
  for (const OllamaLayer& layer : manifest.layers) hashes.push_back(layer.hash);
  for (const std::string& variant : manifest.variants) {
    if (!fs::exists(blob_path(root, variant))) continue;
    for (const OllamaLayer& layer : read_manifest(blob_path(root, variant)).layers) hashes.push_back(layer.hash);
  }
  return hashes;
}

// With the manifests locked. One that cannot be understood may need any blob.
void prune(const fs::path& root, std::vector<std::string> hashes) try {
  if (hashes.empty()) return;
  for (const fs::path& path : manifest_paths(root, fs::directory_options::none)) {
    if (!name_at(path)) continue;
    for (const std::string& used : blobs_of(root, path)) std::erase(hashes, used);
  }
  for (const std::string& hash : hashes) fs::remove(blob_path(root, hash));
} catch (const std::runtime_error& error) {
  log_warning("{}; no blob was deleted", error.what());
}

struct Holders {
  std::vector<fs::path> paths;
  std::vector<std::string> blobs;
};

// The manifests that have a name, in either folder and any letter case.
Holders holders_of(const fs::path& root, const OllamaName& name) {
  Holders holders;
  for (const fs::path& path : manifest_paths(root, fs::directory_options::skip_permission_denied)) {
    if (name_at(path) != name) continue;
    holders.paths.push_back(path);
    try {
      std::ranges::move(blobs_of(root, path), std::back_inserter(holders.blobs));
    } catch (const Error&) {  // a damaged manifest can be replaced, though its blobs stay
    }
  }
  return holders;
}

void remove_manifest(const fs::path& path) {
  fs::remove(path);
  std::error_code not_empty;
  fs::path folder = path.parent_path();
  for (int level = 0; level < 3 && !fs::is_symlink(folder) && fs::remove(folder, not_empty); ++level) {
    folder = folder.parent_path();
  }
}

// Its writer holds a lock, so one name will do, and what a kill leaves is overwritten next time.
class Draft {
 public:
  explicit Draft(const fs::path& path) : file_(path) { file_.clear(); }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    std::error_code moved;
    fs::remove(file_.path(), moved);
  }

  const AppendFile* operator->() const { return &file_; }

 private:
  AppendFile file_;
};

}  // namespace

fs::path OllamaModel::file(std::string_view kind) const {
  const OllamaLayer* layer = manifest.find(kind);
  return layer == nullptr ? fs::path() : blob_path(root, layer->hash);
}

fs::path OllamaModel::runnable_weights() const {
  if (!manifest.find("model")) fail("{} has no GGUF weights; it may be a cloud or MLX model", name.brief());
  if (manifest.find("adapter")) fail("{} has a LoRA adapter, which Hearth cannot apply", name.brief());
  return file("model");
}

fs::path ollama_root() {
  if (fs::path named = path_variable({"OLLAMA_MODELS"}); !named.empty()) return named;
  const fs::path home = path_variable({"HOME"});
  if (home.empty()) fail("there is no folder for Ollama's models: set HOME or OLLAMA_MODELS");
  return home / ".ollama" / "models";
}

std::vector<OllamaModel> ollama_models() {
  std::vector<fs::path> roots;
  if (!path_variable({"OLLAMA_MODELS", "HOME"}).empty()) roots.push_back(ollama_root());
  if (path_variable({"OLLAMA_MODELS"}).empty()) roots.emplace_back(kServiceRoot);
  std::vector<OllamaModel> models;
  for (const fs::path& root : roots) {
    for (const fs::path& path : manifest_paths(root, fs::directory_options::skip_permission_denied)) {
      const std::optional<OllamaName> name = name_at(path);
      if (!name || std::ranges::count(models, *name, &OllamaModel::name) != 0) continue;
      try {
        OllamaManifest manifest = read_manifest(path);
        if (!manifest.variants.empty()) manifest = read_manifest(blob_path(root, manifest.variants.front()));
        models.push_back({*name, root, path, std::move(manifest)});
      } catch (const Error& error) {
        log_warning("{} is left out: {}", name->brief(), error.what());
      }
    }
  }
  return models;
}

void provide_blob(const std::string& hash, std::optional<size_t> size,
                  const std::function<void(const fs::path&)>& write) {
  const fs::path root = ollama_root(), path = blob_path(root, hash);
  const auto is_there = [&] { return size ? has_size(path, *size) : fs::exists(path); };
  if (is_there()) return;
  make_folder(path.parent_path());
  const FileLock held = lock(root, hash);
  if (!is_there()) write(path);
}

void receive_blob(const std::string& hash,
                  const std::function<void(const std::function<void(std::string_view)>&)>& produce) {
  provide_blob(hash, std::nullopt, [&](const fs::path& path) {
    const Draft draft(path.string() + ".upload");
    Hasher hasher;
    produce([&](std::string_view bytes) {
      draft->write(bytes);
      hasher.add(bytes);
    });
    if (const std::string found = hasher.finish(); found != hash) {
      fail("digest mismatch: the content has sha256:{}, not sha256:{}", found, hash);
    }
    draft->move_to(path);
  });
}

OllamaLayer add_weights(const std::function<void(const fs::path&)>& write) {
  const fs::path root = ollama_root(), draft = root / "blobs" / "weights.incomplete";
  make_folder(draft.parent_path());
  const FileLock held = lock(root, "weights");
  fs::remove(draft);  // what a kill left may be a link to a file that must not be written
  try {
    write(draft);
  } catch (...) {
    fs::remove(draft);
    throw;
  }
  Hasher hasher;
  const size_t size = hasher.add_file(draft);
  OllamaLayer layer{"model", hasher.finish(), size};
  provide_blob(layer.hash, size, [&](const fs::path& path) { fs::rename(draft, path); });
  fs::remove(draft);
  return layer;
}

void share_layer(const OllamaModel& model, const OllamaLayer& layer) {
  provide_blob(layer.hash, layer.size, [&](const fs::path& path) {
    const fs::path source = blob_path(model.root, layer.hash);
    std::error_code not_allowed;
    fs::create_hard_link(source, path, not_allowed);
    if (!not_allowed) return;
    const Draft draft(path.string() + ".upload");
    draft->write(File(source).text());
    draft->move_to(path);
  });
}

bool save_model(const OllamaName& name, const OllamaManifest& manifest, std::span<const std::string> small_blobs) {
  const fs::path root = ollama_root();
  const FileLock held = lock_manifests(root);
  for (const std::string& content : small_blobs) {
    receive_blob(sha256_of(content), [&](const auto& take) { take(content); });
  }
  const auto is_there = [&](const OllamaLayer& layer) { return has_size(blob_path(root, layer.hash), layer.size); };
  if (!std::ranges::all_of(manifest.layers, is_there)) return false;

  const Holders replaced = holders_of(root, name);
  const fs::path path = root / "manifests" / name.host / name.owner / name.model / name.tag;
  make_folder(path.parent_path());
  const Draft draft(root / "manifests" / ".incomplete");
  draft->write(manifest.text);
  draft->move_to(path);
  for (const fs::path& other : replaced.paths) {
    if (!fs::equivalent(other, path)) remove_manifest(other);
  }
  if (!is_set_to_true({"OLLAMA_NOPRUNE"})) prune(root, replaced.blobs);
  return true;
}

void remove_model(const OllamaModel& model) {
  const FileLock held = lock_manifests(model.root);
  const Holders holders = holders_of(model.root, model.name);
  std::ranges::for_each(holders.paths, remove_manifest);
  prune(model.root, holders.blobs);
}

void discard_blobs(const std::vector<std::string>& hashes) {
  const FileLock held = lock_manifests(ollama_root());
  prune(ollama_root(), hashes);
}

}  // namespace hearth
