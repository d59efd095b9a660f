#include "store/hub.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/error.h"
#include "format/json_file.h"
#include "format/stand_in.h"
#include "store/hash.h"

namespace hearth {
namespace {

constexpr int kMostPages = 100;  // of a thousand files each

std::string hub_endpoint() {
  std::string endpoint = first_variable({"MODEL_ENDPOINT", "HF_ENDPOINT"});
  if (endpoint.empty()) endpoint = "https://huggingface.co";
  return endpoint.ends_with('/') ? endpoint : endpoint + '/';
}

bool is_hub_hash(std::string_view text) { return is_hash(text, 40) || is_hash(text, 64); }

bool stays_inside(const std::filesystem::path& path) {
  return path.is_relative() && std::ranges::none_of(path, [](const auto& part) { return part == ".."; });
}

// From Link: <URL>; rel="next". Only the cursor is taken: a mirror's links may name the hub itself, and the token must
// not go elsewhere.
std::string query_of_next_page(std::string_view links) {
  const size_t relation = links.find("rel=\"next\""), open = links.rfind('<', relation);
  if (relation == links.npos || open == links.npos) return {};
  const std::string query = text_between(links.substr(open, relation - open), "?", ">");
  return query.empty() ? "" : '?' + query;
}

}  // namespace

HubRepo::HubRepo(std::string name, const std::string& token, DownloadWatcher watcher)
    : name_(std::move(name)), endpoint_(hub_endpoint()), client_(token), watcher_(std::move(watcher)) {
  try {
    const std::string url = fmt::format("{}api/models/{}/revision/main", endpoint_, name_);
    commit_ = parse_json(get_page(url).body, "the answer from " + endpoint_).at("sha");
    if (!is_hub_hash(commit_)) fail("{} gave a commit of {} that is not a hash", endpoint_, name_);
    list_files();
  } catch (const nlohmann::json::exception&) {
    fail("{} does not describe {} as the Hugging Face hub does", endpoint_, name_);
  }
}

HubRepo::Page HubRepo::get_page(const std::string& url) {
  std::string body;
  const HttpReply reply = client_.get_page(url, patience_from("HF_HUB_ETAG_TIMEOUT", 10), body);
  if (!reply.ok()) fail_after(reply, name_);
  return {std::move(body), query_of_next_page(reply.header("link"))};
}

void HubRepo::list_files() {
  const std::string source = "the file list of " + name_;
  const std::string tree = fmt::format("{}api/models/{}/tree/{}", endpoint_, name_, commit_);
  std::string query = "?recursive=true";
  for (int pages = 0; !query.empty(); ++pages) {
    if (pages == kMostPages) fail("{} runs over {} pages", source, kMostPages);
    const Page page = get_page(tree + query);
    for (const nlohmann::json& entry : parse_json(page.body, source)) {
      if (entry.at("type") != "file") continue;
      const std::string path = entry.at("path");
      check_name(path, source);
      if (!stays_inside(path)) fail("{} has a path that leaves the repository: {}", source, path);
      const nlohmann::json& content = entry.contains("lfs") && entry["lfs"].is_object() ? entry["lfs"] : entry;
      files_[path] = {.name = path,
                      .url = fmt::format("{}{}/resolve/{}/{}", endpoint_, name_, commit_, url_path(path)),
                      .size = content.at("size"),
                      .hash = content.at("oid")};
    }
    query = page.next_query;
  }
}

std::vector<std::string> HubRepo::paths() const {
  std::vector<std::string> paths;
  for (const auto& [path, file] : files_) paths.push_back(path);
  return paths;
}

const Download& HubRepo::file(const std::string& path) const {
  const auto found = files_.find(path);
  if (found == files_.end()) fail("{} has no file {}", name_, path);
  // The hub masks the hashes of a gated repository.
  if (found->second.hash.starts_with('*')) fail_after({.status = 403}, name_);
  if (!is_hub_hash(found->second.hash)) fail("{} gave an id of {} that is not a hash", endpoint_, path);
  return found->second;
}

void HubRepo::fetch(const Download& file, const std::filesystem::path& target) {
  const HttpReply reply = download(client_, file, target, watcher_);
  if (!reply.ok()) fail_after(reply, name_ + '/' + file.name);
}

void HubRepo::read_start(const Download& file, size_t size, std::string& start) {
  struct Enough : std::exception {};  // a server that ignores ranges would send the whole file
  try {
    HttpReply reply = client_.get(file.url, {start.size(), size}, patience_from("HF_HUB_DOWNLOAD_TIMEOUT", 30),
                                  [&](size_t position, std::string_view bytes) {
                                    start.resize(position);
                                    start += bytes;
                                    if (start.size() > size) throw Enough();
                                  });
    if (reply.ok() && start.size() < size) reply.fault = "the transfer ended early";
    if (!reply.ok()) fail_after(reply, name_ + '/' + file.name);
  } catch (const Enough&) {
    start.resize(size);
  }
}

void HubRepo::fail_after(const HttpReply& reply, std::string_view wanted) const {
  if (!reply.fault.empty()) fail("cannot get {} from {}: {}", wanted, endpoint_, reply.fault);
  switch (reply.header("x-error-code") == "GatedRepo" ? 403 : reply.status) {
    case 401:
      fail("{} does not exist, or is private or gated; check the name, or give a valid token in HF_TOKEN", wanted);
    case 403:
      fail("{} is gated or withheld; accept its terms at {}{} and give a token in HF_TOKEN", wanted, endpoint_, name_);
    case 404:
      fail("{} does not exist at {}", wanted, endpoint_);
    case 429:
      fail("{} is limiting requests; try again later, or give a token in HF_TOKEN", endpoint_);
    default:
      fail("cannot get {} from {}: HTTP status {}", wanted, endpoint_, reply.status);
  }
}

}  // namespace hearth
