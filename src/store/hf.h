#pragma once

#include <filesystem>
#include <string>

namespace hearth {

struct HfRequest {
  std::string repo;   // owner/repo[:tag]
  std::string file;   // an exact path in the repository, in place of the tag
  std::string token;  // if empty: HF_TOKEN, then the one that `hf auth login` saved
  bool offline = false;
};

// Downloads what the Hugging Face cache lacks, with a progress bar. Gives a GGUF file (the first part, if it is split),
// or a safetensors folder where the repository has no GGUF.
std::filesystem::path resolve_hf(const HfRequest& request);

}  // namespace hearth
