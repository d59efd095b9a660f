#pragma once

#include <filesystem>

namespace hearth {

// What `-m` means: the path itself if it exists; otherwise, for FOLDER:TAG or FOLDER/NAME:TAG, the GGUF file in that
// folder which the tag picks. A folder of GGUF files without a tag gives the default pick, as `-hf` does.
std::filesystem::path resolve_local(const std::filesystem::path& path);

// The mtp- file that drafts for a GGUF file: from the same Hugging Face snapshot, or else one in the model's folder
// that is named after it. Empty if there is none.
std::filesystem::path drafter_beside(const std::filesystem::path& model);

}  // namespace hearth
