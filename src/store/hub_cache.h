#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "store/hub.h"

namespace hearth {

std::filesystem::path hub_cache_root();

// From HF_TOKEN, or the file that `hf auth login` writes. Empty if there is neither.
std::string saved_hub_token();

// A repository's folder in the cache that all Hugging Face clients share: blobs/HASH, snapshots/COMMIT/PATH as links to
// those, and refs/main.
class CachedRepo {
 public:
  explicit CachedRepo(std::string name);

  static std::vector<std::string> names();  // OWNER/REPO, of all that are in the cache

  // That of the main branch first, then the newest.
  std::vector<std::filesystem::path> snapshots() const;
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // Puts a file into the snapshot of the hub's commit, unless it is there.
  void fetch(HubRepo& hub, const std::string& path) const;
  void set_main(const std::string& commit) const;
  // Takes the paths out of every snapshot, and with them the blobs that no other path links to.
  void remove(const std::vector<std::string>& paths) const;

 private:
  std::string main_commit() const;

  std::filesystem::path folder_;
};

}  // namespace hearth
