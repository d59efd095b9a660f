#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// Which of the files in a repository or a folder is the model that the user means.
namespace hearth {

inline constexpr const char* kConfigName = "config.json";

// The GGUF files that may be models: no projectors or drafters, and of a split file only the first part.
std::vector<std::string> gguf_candidates(const std::vector<std::string>& paths);

// The candidates that `tag` names, best first. No tag names them all, with Q4_K_M first and then Q8_0.
std::vector<std::string> rank_by_tag(const std::vector<std::string>& candidates, std::string_view tag);

// Fails with a list of the candidates.
[[noreturn]] void fail_unmatched(std::string_view place, std::string_view tag,
                                 const std::vector<std::string>& candidates);

// All parts of a split file; any other path alone.
std::vector<std::string> parts_of(const std::string& path);

// By its header: not a projector, an adapter or a drafter that needs another model.
bool is_full_model(const std::filesystem::path& gguf);

// Of `paths`, the small file that drafts for `model` (mtp-NAME.gguf), from its folder or one above: the deepest, then
// that of the same quantisation, then that of the nearest bit width. Empty if there is none.
std::string drafter_for(const std::string& model, const std::vector<std::string>& paths);

// Without folder, part number or extension.
std::string model_name_of(const std::string& path);

// The end of that name, in upper case: "Q4_K_M", or "UD-Q4_K_M" where the name has that.
std::string label_of(const std::string& path);

bool holds_all(const std::filesystem::path& folder, const std::vector<std::string>& paths);

// Whether a folder has config.json and all of its safetensors.
bool holds_checkpoint(const std::filesystem::path& folder);

// Relative and sorted, from the folder and two levels below it. Broken links are left out.
std::vector<std::string> files_in(const std::filesystem::path& folder);

}  // namespace hearth
