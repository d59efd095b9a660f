#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// Which of the files in a repository or a folder is the model that the user means.
namespace hearth {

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

// Relative and sorted, from the folder and two levels below it. Broken links are left out.
std::vector<std::string> files_in(const std::filesystem::path& folder);

}  // namespace hearth
