#include "store/local.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/log.h"
#include "format/safetensors.h"
#include "store/choice.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

fs::path pick(const fs::path& folder, const std::vector<std::string>& candidates, std::string_view tag) {
  for (const std::string& path : rank_by_tag(candidates, tag)) {
    if (!is_full_model(folder / path)) continue;
    log_info("using {}", (folder / path).string());
    return folder / path;
  }
  fail_unmatched(folder.string(), tag, candidates);
}

}  // namespace

fs::path resolve_local(const fs::path& path) {
  if (fs::is_directory(path)) {
    if (fs::exists(path / kSafetensorsName) || fs::exists(path / kSafetensorsIndexName)) return path;
    const auto candidates = gguf_candidates(files_in(path));
    return candidates.empty() ? path : pick(path, candidates, "");
  }
  const std::string last = path.filename();
  const size_t colon = last.rfind(':');
  const fs::path folder = fs::absolute(path.empty() ? "." : path).parent_path();
  if (fs::exists(path) || colon == std::string::npos || !fs::is_directory(folder)) return path;

  const std::string name = last.substr(0, colon);
  const std::string tag = last.substr(colon + 1);
  if (fs::is_directory(folder / name)) return pick(folder / name, gguf_candidates(files_in(folder / name)), tag);

  // A snapshot holds one model, whatever NAME says. Any other folder may hold many, and NAME tells them apart.
  auto candidates = gguf_candidates(files_in(folder));
  if (folder.parent_path().filename() != "snapshots") {
    std::string prefix = lower_case(name);
    if (prefix.ends_with("-gguf")) prefix.resize(prefix.rfind('-'));
    std::erase_if(candidates,
                  [&](const fs::path& file) { return !lower_case(file.filename().string()).starts_with(prefix); });
    if (candidates.empty()) return path;
  }
  return pick(folder, candidates, tag);
}

fs::path drafter_beside(const fs::path& model) {
  if (!fs::is_regular_file(model)) return {};
  const fs::path whole = fs::absolute(model);
  fs::path top = whole.parent_path();
  const auto is_snapshot = [](const fs::path& folder) { return folder.parent_path().filename() == "snapshots"; };
  if (is_snapshot(top.parent_path())) top = top.parent_path();
  std::vector<std::string> paths;
  if (is_snapshot(top)) {
    paths = files_in(top);
  } else {
    const std::string name = lower_case(model_name_of(whole));
    const std::string prefix = "mtp-" + name.substr(0, name.size() - std::min(name.size(), label_of(whole).size() + 1));
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(top, unreadable)) {
      const std::string other = lower_case(model_name_of(entry.path()));
      const std::string label = lower_case(label_of(entry.path()));
      if (other == "mtp-" + name || other == prefix || other == prefix + "-" + label) {
        paths.push_back(entry.path().filename());
      }
    }
  }
  const std::string drafter = drafter_for(whole.lexically_relative(top), paths);
  return drafter.empty() ? fs::path() : top / drafter;
}

}  // namespace hearth
