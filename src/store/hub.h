#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "store/download.h"

namespace hearth {

// The main branch of a repository on the Hugging Face hub, or on the mirror that MODEL_ENDPOINT or HF_ENDPOINT names.
class HubRepo {
 public:
  // Asks for the commit and its files.
  HubRepo(std::string name, const std::string& token, DownloadWatcher watcher = {});

  const std::string& commit() const { return commit_; }
  // None leaves the repository's folder.
  std::vector<std::string> paths() const;
  // Its hash is safe to use as a file name.
  const Download& file(const std::string& path) const;
  void fetch(const Download& file, const std::filesystem::path& target);
  // Appends the file's next bytes to `start`, until that has `size` of them.
  void read_start(const Download& file, size_t size, std::string& start);

 private:
  struct Page {
    std::string body;
    std::string next_query;
  };

  Page get_page(const std::string& url);
  void list_files();
  [[noreturn]] void fail_after(const HttpReply& reply, std::string_view wanted) const;

  std::string name_;
  std::string endpoint_;  // ends with a slash
  HttpClient client_;
  DownloadWatcher watcher_;
  std::string commit_;
  std::map<std::string, Download> files_;
};

}  // namespace hearth
