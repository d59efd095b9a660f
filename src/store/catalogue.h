#pragma once

#include <algorithm>
#include <optional>

#include "store/ollama_store.h"

// The models on this machine, under the names that clients know them by. All are used where they lie.
namespace hearth {

enum class Shelf : uint8_t { folder, ollama, hub };

struct CatalogueEntry {
  Shelf shelf = Shelf::folder;
  std::string name;            // "x" for x.gguf, "gemma4:31b", "owner/repo:Q4_K_M"
  std::filesystem::path path;  // a GGUF file or a safetensors folder; empty if the model has neither
  std::string id;              // a SHA-256 that changes with the model
  size_t bytes = 0;
  std::filesystem::file_time_type modified;
  std::optional<OllamaModel> ollama;

  // Whether it is still on the disk as it was listed. One system call.
  bool is_current() const;
  // What names it to `-m`, with its recipe.
  std::string source() const { return ollama ? ollama->name.whole() : path.string(); }
};

// Those in `models_dir`, unless that is empty, then Ollama's, then the Hugging Face cache's. Reads no weights or GGUF
// headers. If `models_dir` does not exist and a folder in it ends in :TAG, the tag picks among the files.
std::vector<CatalogueEntry> list_catalogue(const std::string& models_dir = {});

CatalogueEntry entry_for_path(std::string name, const std::filesystem::path& path);

// How well a client's name suits an entry: 0 if not at all. Below kSameName it only picks among a repository's files.
constexpr int kSameName = 4;
int name_fit(const CatalogueEntry& entry, std::string_view name);

// The first entry that suits best, or null.
template <class Entry>
const Entry* find_by_name(const std::vector<Entry>& entries, std::string_view name, int least_fit = 1) {
  const auto best = std::ranges::max_element(entries, {}, [&](const Entry& entry) { return name_fit(entry, name); });
  return best != entries.end() && name_fit(*best, name) >= least_fit ? &*best : nullptr;
}

// Deletes a download, keeping whatever another model shares. Fails for a file in a folder of the user's own.
void remove_entry(const CatalogueEntry& entry);

}  // namespace hearth
