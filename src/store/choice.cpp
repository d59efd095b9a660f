#include "store/choice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/error.h"
#include "format/gguf.h"
#include "format/safetensors.h"

namespace hearth {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".gguf";

enum class Match : uint8_t { label, within_name, dynamic_label, after_underscore, none };

std::string stem_of(const std::string& path) {
  const auto split = SplitName::parse(path);
  return lower_case(split ? split->stem : path.substr(0, path.size() - kExtension.size()));
}

// A tag is bounded on both sides, so that F16 does not find BF16, nor Q4_K find Q4_K_M.
Match match_of(std::string_view stem, std::string_view tag) {
  const auto separates = [](char c) { return c == '-' || c == '.' || c == '/'; };
  Match best = Match::none;
  for (size_t at = stem.find(tag); at != std::string_view::npos; at = stem.find(tag, at + 1)) {
    const std::string_view before = stem.substr(0, at);
    const std::string_view after = stem.substr(at + tag.size());
    if (!after.empty() && !separates(after.front())) continue;
    if (before.ends_with('_')) {
      best = std::min(best, Match::after_underscore);
    } else if (before.ends_with("ud-") && (at == 3 || separates(before[at - 4]))) {
      best = std::min(best, Match::dynamic_label);
    } else if (before.empty() || separates(before.back())) {
      best = std::min(best, after.empty() ? Match::label : Match::within_name);
    }
  }
  return best;
}

template <size_t N>
bool mentions_any(std::string_view text, const std::array<const char*, N>& words) {
  return std::ranges::any_of(words, [&](const char* word) { return text.find(word) != std::string_view::npos; });
}

// The first number in a label such as Q4_K_M or BF16.
int bits_of(const std::string& label) {
  const size_t digit = std::min(label.find_first_of("0123456789"), label.size());
  return static_cast<int>(std::min(std::strtoul(label.c_str() + digit, nullptr, 10), 64UL));
}

}  // namespace

std::vector<std::string> gguf_candidates(const std::vector<std::string>& paths) {
  constexpr std::array kSideFiles = {"mmproj", "imatrix", "mtp-", "eagle3-", "dflash-", "dspark-"};
  std::vector<std::string> candidates;
  for (const std::string& path : paths) {
    const auto split = SplitName::parse(path);
    if (!lower_case(path).ends_with(kExtension) || (split && split->part != 1)) continue;
    if (!mentions_any(fs::path(path).filename().string(), kSideFiles)) candidates.push_back(path);
  }
  return candidates;
}

std::vector<std::string> rank_by_tag(const std::vector<std::string>& candidates, std::string_view tag) {
  const auto tags = tag.empty() ? std::vector<std::string>{"q4_k_m", "q8_0"} : std::vector{lower_case(tag)};
  // Among equal matches the shortest name has the fewest extras, such as "MTP".
  std::vector<std::tuple<size_t, Match, size_t, std::string>> matches;
  for (const std::string& path : candidates) {
    const std::string stem = stem_of(path);
    const auto found = std::ranges::find_if(tags, [&](const auto& t) { return match_of(stem, t) != Match::none; });
    if (found != tags.end()) {
      matches.emplace_back(found - tags.begin(), match_of(stem, *found), stem.size(), path);
    } else if (tag.empty()) {
      matches.emplace_back(tags.size(), Match::none, 0, path);
    }
  }
  std::ranges::sort(matches);
  std::vector<std::string> ranked;
  for (const auto& match : matches) ranked.push_back(std::get<std::string>(match));
  return ranked;
}

void fail_unmatched(std::string_view place, std::string_view tag, const std::vector<std::string>& candidates) {
  fail("{} has no full model{}{}; its GGUF files are: {}", place, tag.empty() ? "" : " tagged ", tag,
       candidates.empty() ? "none" : fmt::format("{}", fmt::join(candidates, ", ")));
}

std::vector<std::string> parts_of(const std::string& path) {
  const auto split = SplitName::parse(path);
  if (!split) return {path};
  std::vector<std::string> parts;
  for (int number = 1; number <= split->parts; ++number) parts.push_back(split->name_of_part(number));
  return parts;
}

bool is_full_model(const fs::path& gguf) {
  constexpr std::array kHelpers = {"clip", "assistant", "mtp", "eagle", "dflash", "dspark"};
  const ModelFile file = read_gguf(gguf);
  const auto first_layer = file.tensors.lower_bound("blk.0.");
  return first_layer != file.tensors.end() && first_layer->first.starts_with("blk.0.") &&
         file.metadata.text("general.type", "model") == "model" &&
         !mentions_any(file.metadata.text("general.architecture", ""), kHelpers);
}

std::string drafter_for(const std::string& model, const std::vector<std::string>& paths) {
  const std::string label = label_of(model);
  std::vector<std::tuple<int, bool, int, std::string>> found;
  for (const std::string& path : paths) {
    const std::string name = fs::path(path).filename();
    const std::string folder = path.substr(0, path.size() - name.size());
    if (!name.starts_with("mtp-") || !lower_case(name).ends_with(kExtension) || !model.starts_with(folder)) continue;
    const std::string own = label_of(path);
    found.emplace_back(-std::ssize(folder), own != label, std::abs(bits_of(own) - bits_of(label)), path);
  }
  return found.empty() ? "" : std::get<std::string>(std::ranges::min(found));
}

std::string model_name_of(const std::string& path) {
  const auto split = SplitName::parse(path);
  return split ? fs::path(split->stem).filename() : fs::path(path).stem();
}

std::string label_of(const std::string& path) {
  std::string name = "-" + model_name_of(path);
  for (char& c : name) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  const size_t separator = name.find_last_of("-.");
  return name.substr(name.substr(0, separator + 1).ends_with("-UD-") ? separator - 2 : separator + 1);
}

bool holds_all(const fs::path& folder, const std::vector<std::string>& paths) {
  return std::ranges::all_of(paths, [&](const std::string& path) { return fs::exists(folder / path); });
}

bool holds_checkpoint(const fs::path& folder) {
  if (!fs::exists(folder / kConfigName)) return false;
  if (fs::exists(folder / kSafetensorsName)) return true;
  if (!fs::exists(folder / kSafetensorsIndexName)) return false;
  const std::set<std::string> shards = shard_names(folder / kSafetensorsIndexName);
  return holds_all(folder, {shards.begin(), shards.end()});
}

std::vector<std::string> files_in(const fs::path& folder) {
  std::vector<std::string> paths;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied), end; entry != end;
       ++entry) {
    if (entry.depth() == 2) entry.disable_recursion_pending();
    std::error_code broken;
    if (entry->is_regular_file(broken)) paths.push_back(entry->path().lexically_relative(folder));
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace hearth
