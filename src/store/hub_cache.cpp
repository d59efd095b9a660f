#include "store/hub_cache.h"

#include <algorithm>
#include <set>
#include <sstream>

#include "base/ascii.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "store/paths.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

// Empty where the user has no home.
fs::path hub_home() {
  if (fs::path home = path_variable({"HF_HOME"}); !home.empty()) return home;
  if (const fs::path cache = path_variable({"XDG_CACHE_HOME"}); !cache.empty()) return cache / "huggingface";
  const fs::path home = path_variable({"HOME"});
  return home.empty() ? home : home / ".cache" / "huggingface";
}

std::string line_in(const fs::path& path) { return fs::exists(path) ? std::string(trimmed(read_file(path))) : ""; }

// So that backups pass over the cache: https://bford.info/cachedir/
void tag_as_cache(const fs::path& root) try {
  if (fs::exists(root / "CACHEDIR.TAG")) return;
  const AtomicFile tag(root / "CACHEDIR.TAG");
  tag.write("Signature: 8a477f597d28d172789f06886806bc55\n");
  tag.commit();
} catch (const Error&) {  // in a shared cache, only a repository's own folder may be writable
}

// Hugging Face's client makes a repository's blob a link to CACHE/blobs/XX/HASH, which repositories share. HASH.refs
// beside that lists the links that were ever made to it.
void remove_blob(const fs::path& blob, const fs::path& root) {
  std::error_code absent;
  const fs::path content = fs::canonical(blob, absent), list = content.string() + ".refs";
  fs::remove(blob);
  if (absent || !fs::equivalent(content.parent_path().parent_path(), root / "blobs", absent) || !fs::exists(list))
    return;
  const FileLock lock(content.string() + ".lock");
  std::istringstream links(read_file(list));
  for (std::string link; std::getline(links, link);) {
    if (fs::canonical(root / link, absent) == content) return;
    if (absent && absent != std::errc::no_such_file_or_directory) return;  // it may be another user's
  }
  fs::remove(content);
  fs::remove(list);
}

}  // namespace

fs::path hub_cache_root() {
  fs::path named = path_variable({"LLAMA_CACHE", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"});
  if (!named.empty()) return named;
  if (hub_home().empty()) fail("there is no folder for downloads: set HOME or HF_HOME");
  return hub_home() / "hub";
}

std::string saved_hub_token() {
  if (is_set_to_true({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  if (std::string token = first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}); !token.empty()) return token;
  if (const fs::path file = path_variable({"HF_TOKEN_PATH"}); !file.empty()) return line_in(file);
  return hub_home().empty() ? "" : line_in(hub_home() / "token");
}

CachedRepo::CachedRepo(std::string name)
    : folder_(hub_cache_root() / ("models--" + name.replace(name.find('/'), 1, "--"))) {}

std::vector<std::string> CachedRepo::names() {
  constexpr std::string_view kPrefix = "models--";
  std::vector<std::string> found;
  std::error_code none_yet;
  for (const auto& entry : fs::directory_iterator(hub_cache_root(), none_yet)) {
    std::string name = entry.path().filename();
    const size_t slash = name.find("--", kPrefix.size());
    if (name.starts_with(kPrefix) && slash != std::string::npos) {
      found.push_back(name.replace(slash, 2, "/").substr(kPrefix.size()));
    }
  }
  std::ranges::sort(found);
  return found;
}

std::string CachedRepo::main_commit() const { return line_in(folder_ / "refs" / "main"); }

std::vector<fs::path> CachedRepo::snapshots() const {
  std::vector<fs::path> found;
  std::error_code none_yet;
  for (const auto& entry : fs::directory_iterator(folder_ / "snapshots", none_yet)) {
    if (entry.is_directory()) found.push_back(entry.path());
  }
  std::ranges::sort(found, std::greater{}, [main = main_commit()](const fs::path& path) {
    return std::pair(path.filename() == main, fs::last_write_time(path));
  });
  return found;
}

void CachedRepo::fetch(HubRepo& hub, const std::string& path) const {
  const Download& file = hub.file(path);
  const fs::path link = snapshot(hub.commit()) / path;
  if (has_size(link, file.size)) return;

  const fs::path blob = folder_ / "blobs" / file.hash;
  const fs::path lock_path = folder_.parent_path() / ".locks" / folder_.filename() / (file.hash + ".lock");
  for (const fs::path& needed : {link, blob, lock_path}) {
    make_folder(needed.parent_path());
  }
  tag_as_cache(folder_.parent_path());
  const FileLock lock(lock_path);
  if (has_size(link, file.size)) return;  // another process fetched it meanwhile
  const bool is_new = !has_size(blob, file.size);
  if (is_new) hub.fetch(file, blob);
  fs::remove(link);
  std::error_code no_links;
  if (!is_set_to_true({"HF_HUB_DISABLE_SYMLINKS"})) {
    fs::create_symlink(blob.lexically_relative(link.parent_path()), link, no_links);
  }
  if (fs::is_symlink(link)) return;
  if (is_new) return fs::rename(blob, link);
  const AtomicFile copy(link);  // another snapshot may link to that blob
  copy.write(File(blob).text());
  copy.commit();
}

void CachedRepo::set_main(const std::string& commit) const {
  if (main_commit() == commit) return;
  fs::create_directories(folder_ / "refs");
  const AtomicFile file(folder_ / "refs" / "main");
  file.write(commit);
  file.commit();
}

void CachedRepo::remove(const std::vector<std::string>& paths) const {
  std::set<fs::path> blobs;  // by name, so that a link which leads out of the cache deletes nothing there
  for (const fs::path& snapshot : snapshots()) {
    for (const std::string& path : paths) {
      if (fs::is_symlink(snapshot / path)) blobs.insert(fs::read_symlink(snapshot / path).filename());
      fs::remove(snapshot / path);
    }
  }
  for (const auto& entry : fs::recursive_directory_iterator(folder_ / "snapshots")) {
    if (entry.is_symlink()) blobs.erase(fs::read_symlink(entry).filename());
  }
  for (const fs::path& blob : blobs) remove_blob(folder_ / "blobs" / blob, folder_.parent_path());
}

}  // namespace hearth
