#pragma once

#include <filesystem>
#include <string>

#include "store/http.h"

namespace hearth {

struct Download {
  std::string name;  // for the user
  std::string url;
  size_t size = 0;
  std::string hash;  // in lower-case hex: 64 digits of SHA-256, or the 40 of a Git blob's id
};

// Hears how many bytes are there, in place of the terminal's bar. It may throw, to stop the download.
using DownloadWatcher = std::function<void(const Download& source, size_t done)>;

// Fetches into TARGET.incomplete, going on from what an earlier run left there, and renames that once its hash is
// right. Gives the last reply if the transfer keeps failing, and fails if the content is wrong.
HttpReply download(HttpClient& client, const Download& source, const std::filesystem::path& target,
                   const DownloadWatcher& watcher);

// Seconds from an environment variable, or `fallback`.
long patience_from(const char* variable, long fallback);

}  // namespace hearth
