#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace hearth {

class ModelFile;
struct Download;

struct HfRequest {
  std::string repo;   // owner/repo[:tag]
  std::string file;   // an exact path in the repository, in place of the tag
  std::string token;  // if empty: HF_TOKEN, then the one that `hf auth login` saved
  bool offline = false;
  bool with_drafter = false;     // also fetch the model's mtp- file, if there is one; drafter_beside() then finds it
  bool prefers_presets = false;  // to the default model, where a repository has both
};

bool is_offline(const HfRequest& request);  // by its field, or by HF_HUB_OFFLINE

// Downloads what the Hugging Face cache lacks, with a progress bar. Gives a GGUF file (the first part, if it is split),
// or where the repository has no GGUF, its preset.ini or its folder of safetensors.
std::filesystem::path resolve_hf(const HfRequest& request,
                                 const std::function<void(const Download&, size_t done)>& watcher = {});

struct HubGguf {
  std::string path;   // in the repository; of the first part
  std::string label;  // such as "Q4_K_M"
  size_t bytes = 0;   // of all parts
  // Fetches only the header, by ranges. The tensors have shapes and types, but no weights. One thread at a time.
  std::function<ModelFile()> read_header;
};

// The GGUF models of a repository that the request's tag names (without one, all), best first. Downloads none.
std::vector<HubGguf> list_hub_ggufs(const HfRequest& request);

}  // namespace hearth
